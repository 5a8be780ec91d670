//! Compares what the clients reported with what the servers did.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};
use mapier_commands::Verdict;
use mapier_sandbox::API_KEY;
use mapier_sandbox::metasys::Metasys;
use mapier_stream::lanes::IN_FLIGHT;

use crate::faults::Servers;
use crate::report::{Report, ResourceUsage};

pub(crate) fn check(servers: &Servers, reports: &[Report], directory: &Path) -> Result<()> {
    println!("faults: {:?}", servers.faults);
    // All of them run, so that one failure does not hide the other figures.
    let checks = [
        verdicts(servers, reports),
        inbound(servers, reports),
        versions(servers, reports),
        metasys(servers, reports),
        secrets(directory),
        resource_usage(reports),
    ];
    checks.into_iter().collect()
}

fn verdicts(servers: &Servers, reports: &[Report]) -> Result<()> {
    let mut sent: HashMap<String, usize> = HashMap::new();
    for command in servers.mapier.commands() {
        *sent.entry(command.text.unwrap_or_default()).or_default() += usize::from(command.sent);
    }
    ensure!(
        sent.values().all(|&times| times <= 1),
        "a message was sent twice"
    );

    let mut first_taken = HashMap::new();
    for post in servers
        .mapier
        .command_requests()
        .into_iter()
        .filter(|post| matches!(post.status, None | Some(202)))
    {
        first_taken
            .entry(post.key.unwrap_or_default())
            .or_insert(servers.started + post.at);
    }

    let (mut submitted, mut tally) = (0, BTreeMap::<_, usize>::new());
    for report in reports {
        match report {
            Report::Submitted(_) => submitted += 1,
            Report::Verdict(key, verdict, closed_at) => {
                let was_sent = sent.get(key) == Some(&1);
                // A key that was refused is free, so the other worker may have sent it since.
                let is_true = match verdict {
                    Verdict::Done => was_sent,
                    Verdict::NotDone => {
                        !was_sent || closed_at.is_some_and(|at| at <= first_taken[key])
                    }
                    Verdict::Unknown => true,
                };
                ensure!(is_true, "{key} is falsely {verdict:?}");
                *tally.entry(verdict.as_str()).or_default() += 1;
            }
            _ => {}
        }
    }
    println!(
        "commands: {} keys from two workers, verdicts {tally:?}; none false, none sent twice",
        submitted / 2
    );
    ensure!(
        submitted > 0 && tally.values().sum::<usize>() == submitted,
        "a command has no verdict"
    );
    Ok(())
}

fn inbound(servers: &Servers, reports: &[Report]) -> Result<()> {
    let (mut received, mut gaps) = (HashSet::new(), Vec::new());
    for report in reports {
        match report {
            Report::Inbound(id) => ensure!(received.insert(id), "inbound {id} came twice"),
            Report::Gap(start, end) => gaps.push(*start - IN_FLIGHT..=*end),
            _ => {}
        }
    }
    let lost: Vec<_> = servers
        .inbound
        .iter()
        .filter(|(id, _)| !received.contains(id))
        .collect();
    for (id, sent) in &lost {
        ensure!(
            gaps.iter().any(|gap| gap.contains(sent)),
            "inbound {id} was lost at {sent}, outside any gap"
        );
    }
    println!(
        "inbound: {} sent, none doubled; {} lost, all inside the {} reported gaps",
        servers.inbound.len(),
        lost.len(),
        gaps.len()
    );
    Ok(())
}

fn versions(servers: &Servers, reports: &[Report]) -> Result<()> {
    let mut last = None;
    for report in reports {
        if let Report::Version(version, is_repair) = *report {
            ensure!(
                Some(version) > last || (is_repair && Some(version) == last),
                "version {version} came after {last:?}"
            );
            last = Some(version);
        }
    }
    ensure!(
        last == Some(servers.version),
        "the fallback ended at {last:?}, not {}",
        servers.version
    );
    println!(
        "fallback: never went back, and reached version {}",
        servers.version
    );
    Ok(())
}

/// Values count up by one, and may skip or repeat only after a reported gap.
fn metasys(servers: &Servers, reports: &[Report]) -> Result<()> {
    let (mut last, mut may_skip, mut gaps) = (0, true, 0);
    for report in reports {
        match *report {
            Report::MetasysGap => (may_skip, gaps) = (true, gaps + 1),
            Report::MetasysValue(value) => {
                ensure!(
                    value == last + 1 || (may_skip && value >= last),
                    "Metasys value {value} came after {last}"
                );
                (last, may_skip) = (value, false);
            }
            _ => {}
        }
    }
    ensure!(
        last == servers.version,
        "Metasys ended at {last}, not {}",
        servers.version
    );
    println!("Metasys: every value once and in order, but for {gaps} reported gaps");
    Ok(())
}

fn secrets(directory: &Path) -> Result<()> {
    let mut bytes = 0;
    for file in std::fs::read_dir(directory)? {
        let path = file?.path();
        let content = if path.is_file() {
            std::fs::read(&path)?
        } else {
            Vec::new()
        };
        let text = String::from_utf8_lossy(&content);
        ensure!(
            !text.contains(API_KEY) && !text.contains(Metasys::PASSWORD),
            "{} holds a secret",
            path.display()
        );
        bytes += content.len();
    }
    println!("secrets: none in {bytes} bytes of log and ledger");
    Ok(())
}

/// A leak raises the minimum, while an outage only piles up commands for a time. So this compares
/// the lowest decile of each quarter. The first is warm-up.
fn resource_usage(reports: &[Report]) -> Result<()> {
    let samples: Vec<ResourceUsage> = reports
        .iter()
        .filter_map(|report| {
            if let Report::ResourceUsage(usage) = report {
                Some(*usage)
            } else {
                None
            }
        })
        .collect();
    ensure!(
        samples.len() >= 40,
        "the soak was too short to show a trend"
    );
    let check_no_growth = |name: &str, figure: fn(&ResourceUsage) -> usize, slack: usize| {
        let floors: Vec<usize> = samples
            .chunks(samples.len().div_ceil(4))
            .map(|quarter| {
                let mut figures: Vec<_> = quarter.iter().map(figure).collect();
                figures.sort_unstable();
                figures[figures.len() / 10]
            })
            .collect();
        println!("{name}, lowest decile of each quarter: {floors:?}");
        ensure!(
            floors[3] <= floors[1].max(floors[2]) * 11 / 10 + slack,
            "{name} grew"
        );
        Ok(())
    };
    let checks = [
        check_no_growth("memory in KiB", |usage| usage.memory_kib, 1024),
        check_no_growth("tasks", |usage| usage.tasks, 20),
        check_no_growth("open files", |usage| usage.files, 20),
    ];
    checks.into_iter().collect()
}
