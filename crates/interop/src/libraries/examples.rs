//! The lines that `docs/recipes.md` opens with stand in programs, which are run. Those for Java are the Spring shop's.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use ruddle_testkit::{Server, free_port, poll};

use super::packages::{Package, java};
use super::{Language, each};
use crate::programs::{output, repository};

pub fn run(package: &Package, ruddle: &Path) -> Result<()> {
    let (fence, program) = match package.language {
        Language::Java => ("```java\n", "examples/spring-shop/src/main/java/shop/Shop.java"),
        Language::Python => ("```python\n", "clients/python/tests/library_example.py"),
        Language::Node => ("```ts\n", "clients/node/test/example.mts"),
    };
    let page = fs::read_to_string(repository().join("docs/recipes.md"))?;
    let (block, _) =
        page.split_once(fence).and_then(|(_, rest)| rest.split_once("```")).context("the page has none")?;
    let source = fs::read_to_string(repository().join(program))?;
    ensure!(bare_lines(&source).contains(&bare_lines(block)), "docs/recipes.md shows other lines than {program} has");

    let server = Server::start(ruddle, &[])?;
    if package.language == Language::Java {
        return run_shop(&server);
    }
    let printed = output(package.script("example")?.arg(format!("127.0.0.1:{}", server.port())))?;
    ensure!(printed == "10 sold\n", "it printed: {printed}");
    server.client().check("EXISTS product:1 order buyer:ann", "3");
    Ok(())
}

/// What only one language has, such as cancellation and forks, is checked by a program that must end by itself.
pub fn run_edge_cases(package: &Package, ruddle: &Path) -> Result<()> {
    if package.language != Language::Java {
        let server = Server::start(ruddle, &[])?;
        output(package.script("edges")?.arg(server.port().to_string()))?;
    }
    Ok(())
}

fn bare_lines(text: &str) -> String {
    Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty())).join("\n")
}

fn run_shop(server: &Server) -> Result<()> {
    let port = free_port()?;
    let mut command = java();
    command.arg("-jar").arg(repository().join("examples/spring-shop/target/spring-shop.jar"));
    command.args([
        format!("--server.port={port}"),
        format!("--spring.data.redis.url=redis://127.0.0.1:{}", server.port()),
    ]);
    let mut shop = command.arg("--logging.level.root=error").stdin(Stdio::null()).spawn()?;
    let outcome = visit_shop(port);
    shop.kill()?;
    shop.wait()?;
    outcome
}

fn visit_shop(port: u16) -> Result<()> {
    // A busy machine takes longer to start it than one wait lasts.
    (0..5).find_map(|_| poll(|| http(port, "GET /totals").ok())).context("the shop does not start")?;
    let count = |status: &str, requests: Vec<String>| -> Result<usize> {
        Ok(each(&requests, |request| http(port, request))?.iter().filter(|reply| reply.starts_with(status)).count())
    };
    ensure!(count("200", vec!["GET /products/1".into(); 30])? == 30, "a reader was turned away");
    ensure!(count("404", vec!["GET /products/2".into(); 30])? == 30, "an absent product was found");
    let orders = count("200", (0..30).map(|user| format!("POST /products/1/orders?user={user}")).collect())?;
    let refused = count("429", vec!["POST /products/1/orders?user=eager".into(); 6])?;
    let totals = http(port, "GET /totals")?;
    ensure!(totals.ends_with(r#"{"queries":2,"stock":0,"sold":20}"#) && orders == 20, "{orders} orders, and {totals}");
    ensure!(refused == 1, "{refused} of six tries were refused");
    http(port, "PUT /products/1?price=12")?;
    let product = http(port, "GET /products/1")?;
    ensure!(product.contains(r#""price":12"#), "after an update: {product}");
    Ok(())
}

/// The response from its status on.
fn http(port: u16, request: &str) -> Result<String> {
    let (mut socket, mut response) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    socket.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes())?;
    socket.read_to_string(&mut response)?;
    Ok(response.split_once(' ').context("no response")?.1.to_owned())
}
