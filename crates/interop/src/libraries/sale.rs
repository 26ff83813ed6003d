//! All libraries sell one stock under one lock, while the leader of their group is killed.
//!
//! The stock is in files. A seller counts the sales and then adds one, so two holders at once would repeat a number.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::worker::{A, B, Workers};
use crate::groups::clients::SETUP;
use crate::groups::deployment::Deployment;
use crate::groups::network::Port;

/// How many callers sell in each process.
const CALLERS: usize = 3;

/// What is left to sell once all have sold after the failover.
const LAST_ITEMS: usize = 30;

pub fn run(all: &[Workers], ruddle: &Path) -> Result<()> {
    let folder = TempDir::new()?;
    let mut group = Deployment::start(ruddle, folder.path(), SETUP)?;
    for kind in ["sentinel", "single"] {
        let leader = group.settle()?;
        let follower = *group.members.iter().find(|&&member| member != leader).context("no follower")?;
        let addresses = match kind {
            "sentinel" => Vec::from_iter(group.members.iter().map(|&it| group.address(it, Port::Sentinel).to_string())),
            _ => vec![group.address(follower, Port::Server).to_string()],
        };
        for workers in all {
            workers.connect(&workers.language.clients(), &format!("{kind} {} default", addresses.join(",")))?;
        }
        let sold = sell_through_a_failover(all, &mut group, leader, follower).context(kind)?;
        println!("ok {sold} items are sold exactly through a failover, by {kind} clients");
        group.boot(leader)?;
    }
    Ok(())
}

fn sell_through_a_failover(all: &[Workers], group: &mut Deployment, leader: usize, follower: usize) -> Result<usize> {
    let shop = TempDir::new()?;
    let (stock, sales) = (shop.path().join("stock"), shop.path().join("sales"));
    fs::write(&stock, i32::MAX.to_string())?;
    fs::write(&sales, "")?;
    for workers in all {
        // Each reaches the same key, with its prefix or without.
        let key = "app:stock".strip_prefix(workers.language.key_prefix()).context("another prefix")?;
        for (worker, client) in workers.language.clients().into_iter().enumerate() {
            for _ in 0..CALLERS {
                workers.say(worker, &format!("sell {key} {} {client}", shop.path().display()))?;
            }
        }
    }
    let read_sales = || Vec::from_iter(fs::read_to_string(&sales).unwrap_or_default().lines().map(str::to_owned));
    let await_all_sellers = |group: &mut Deployment| {
        let before = read_sales().len();
        group.await_that("sales by every client", |_| {
            if let Err(error) = all.iter().try_for_each(Workers::expect_silence) {
                return Some(Err(error));
            }
            let sellers: HashSet<_> =
                read_sales()[before..].iter().filter_map(|sale| Some(sale.split(' ').nth(2)?.to_owned())).collect();
            (sellers.len() == 2 * all.len()).then_some(Ok(()))
        })?
    };
    await_all_sellers(group)?;
    group.machines[leader].kill()?;
    group.await_leader(Some(leader))?;
    await_all_sellers(group)?;

    // The stock is cut down under the lock too.
    group.await_that("the lock", |group| {
        group.ask(follower, "LOCK.ACQUIRE app:stock test 60000 NOTIFY test 60000").ok()?.as_integer()
    })?;
    let total = read_sales().len() + LAST_ITEMS;
    fs::write(&stock, total.to_string())?;
    group.ask(follower, "LOCK.RELEASE app:stock test")?;
    for workers in all {
        workers.expect(&[(A, "sold-out"), (B, "sold-out")].repeat(CALLERS))?;
    }

    let (sales, mut last_token) = (read_sales(), 0);
    ensure!(sales.len() == total, "{} of {total} were sold", sales.len());
    for (number, sale) in sales.iter().enumerate() {
        let token =
            sale.strip_prefix(&format!("{number} ")).and_then(|rest| rest.split(' ').next()?.parse::<i64>().ok());
        last_token = token.filter(|&token| token > last_token).with_context(|| format!("sale {number} is: {sale}"))?;
    }
    Ok(total)
}
