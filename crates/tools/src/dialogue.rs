//! What the managers of clusters and groups tell and ask their operator.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};

/// Prints a line. A reader that has left must not stop a change halfway.
#[macro_export]
macro_rules! say {
    ($($words:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), $($words)*);
    }};
}

/// `flag` is one that avoids questions.
pub fn ask(question: &str, flag: &str) -> Result<String> {
    write!(io::stdout(), "{question} ")?;
    io::stdout().flush()?;
    let answer = io::stdin().lines().next();
    let answer = answer.with_context(|| format!("no answer came; flags such as {flag} avoid the questions"))?;
    Ok(answer?.trim().to_owned())
}

pub fn confirm(question: &str, flag: &str) -> Result<()> {
    ensure!(ask(&format!("{question} (type 'yes' to accept):"), flag)? == "yes", "nothing was changed");
    Ok(())
}
