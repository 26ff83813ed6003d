mod files;
mod manual;
mod modules;
mod options;
mod rewrite;
mod runtime;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use ruddle_config::{Loaded, Protected, Settings, load};
use tempfile::TempDir;

fn start(arguments: &[&str], stdin: impl AsRef<[u8]>) -> Result<Loaded, String> {
    let arguments: Vec<OsString> = arguments.iter().map(Into::into).collect();
    load(&arguments, stdin.as_ref()).map_err(|error| error.to_string())
}

fn get(settings: &Settings, name: &str) -> String {
    String::from_utf8(settings.get(name.as_bytes()).unwrap()).unwrap()
}

fn set(settings: &Settings, changes: &[(&str, &str)]) -> Result<Settings, String> {
    let changes: Vec<_> = changes.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect();
    settings.changed(&changes, Protected::Denied).map(|changed| changed.settings).map_err(|error| error.to_string())
}

/// A temporary folder of files. In their text, `$HERE` stands for its path.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Folder(TempDir::new().unwrap());
        for (name, text) in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), text.replace("$HERE", folder.0.path().to_str().unwrap())).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap().replace(self.0.path().to_str().unwrap(), "$HERE")
    }

    fn start(&self) -> Result<Loaded, String> {
        start(&[self.path("redis.conf").to_str().unwrap()], "")
    }
}
