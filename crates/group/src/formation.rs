//! When a group may be formed, and by whom.
//!
//! Every listed server must answer, have the same list, and never have been in a group. Otherwise two that had lost their
//! disks could form an empty group beside the one that has the data.

use std::collections::{BTreeMap, BTreeSet};

use ruddle_raft::{Members, NodeId};

use crate::survey::{Sightings, Status};

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Another server is to take the next step, or an answer is still to come.
    Wait,
    Blocked(String),
    /// This server forms the group, with its data.
    Found(Members),
}

pub fn judge(own: &Status, node: NodeId, sightings: &Sightings) -> Verdict {
    let sorted = |status: &Status| status.listed.iter().cloned().collect::<BTreeSet<_>>();
    let (mut addresses, mut with_data, mut faults) = (BTreeMap::new(), Vec::new(), Vec::new());
    let (mut is_formed, mut is_complete) = (false, true);
    for address in &sorted(own) {
        let status = match sightings.get(address).map(|sighting| &sighting.status) {
            Some(Ok(status)) if status.has_loaded => status,
            Some(Err(error)) => {
                faults.push(format!("{address}: {error}"));
                continue;
            }
            _ => {
                is_complete = false;
                continue;
            }
        };
        let Some(identity) = status.identity else {
            faults.push(format!("{address} runs without group-members"));
            continue;
        };
        if let Some(leading) = &status.leading {
            let is_here = |address: &String| sightings.get(address).is_some_and(|it| it.of(node).is_some());
            return match leading.members.addresses.values().any(is_here) {
                true => Verdict::Wait,
                false => {
                    Verdict::Blocked(format!("{address} leads a group that this server is not in. GROUP ADD adds it"))
                }
            };
        }
        is_formed |= identity.group.is_some() || identity.is_rebuilding;
        if sorted(status) != sorted(own) && identity.group.is_none() {
            faults.push(format!("{address} has other group-members: {}", status.listed.join(" ")));
        } else if status.databases != own.databases {
            faults.push(format!("{address} has {} databases, and this server {}", status.databases, own.databases));
        } else if let Some(other) = addresses.insert(identity.node, address.clone()) {
            faults.push(format!("{other} and {address} are the same server"));
        }
        with_data.extend(status.has_data.then_some((identity.node, address.clone())));
    }
    if is_formed || own.identity.is_some_and(|identity| identity.is_rebuilding) {
        faults.insert(0, "the group has been formed before, so this server waits for its leader to take it in".into());
    } else if faults.is_empty() && is_complete && !addresses.contains_key(&node) {
        faults.push("none of the group-members is this server".into());
    } else if with_data.len() > 1 {
        let names: Vec<_> = with_data.iter().map(|(_, address)| address.as_str()).collect();
        faults.push(format!(
            "{} each have data, and only one may: start the others with empty folders",
            names.join(" and ")
        ));
    }
    let first = addresses.iter().min_by_key(|(_, address)| *address).map(|(&id, _)| id);
    if !faults.is_empty() {
        Verdict::Blocked(faults.join("; "))
    } else if is_complete && with_data.first().map(|(id, _)| *id).or(first) == Some(node) {
        Verdict::Found(Members::of_voters(addresses))
    } else {
        Verdict::Wait
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use ruddle_raft::Identity;

    use super::*;
    use crate::survey::Sighting;

    const ADDRESSES: [&str; 3] = ["a:1", "b:1", "c:1"];

    /// The verdicts of three servers, after `change` has made one of them odd.
    fn verdicts(change: impl Fn(&mut [Status; 3])) -> [Verdict; 3] {
        let mut statuses = [0, 1, 2].map(|node| Status {
            has_loaded: true,
            identity: Some(Identity { node, ..Identity::fresh() }),
            listed: ADDRESSES.map(String::from).into(),
            ..Status::default()
        });
        change(&mut statuses);
        let sighting = |status: &Status| Sighting { status: Ok(status.clone()), asked: Instant::now() };
        let sightings = ADDRESSES.iter().zip(&statuses).map(|(&at, status)| (at.into(), sighting(status))).collect();
        [0, 1, 2].map(|node| judge(&statuses[node], node as NodeId, &sightings))
    }

    fn founders(change: impl Fn(&mut [Status; 3])) -> [bool; 3] {
        verdicts(change).map(|verdict| matches!(verdict, Verdict::Found(_)))
    }

    #[test]
    fn the_one_with_data_or_else_the_first_forms_the_group() {
        assert_eq!(founders(|_| {}), [true, false, false]);
        assert_eq!(founders(|all| all[2].has_data = true), [false, false, true]);
    }

    #[test]
    fn several_with_data_are_named() {
        for verdict in verdicts(|all| (all[0].has_data, all[2].has_data) = (true, true)) {
            assert!(matches!(verdict, Verdict::Blocked(reason) if reason.starts_with("a:1 and c:1 each have data")));
        }
    }

    #[test]
    fn nobody_forms_a_group_beside_an_odd_server() {
        let oddities: [fn(&mut Status); 6] = [
            |status| status.identity.as_mut().unwrap().group = Some(9),
            |status| status.identity.as_mut().unwrap().is_rebuilding = true,
            |status| status.identity = None,
            |status| status.has_loaded = false,
            |status| status.databases = 3,
            |status| status.listed.push("d:1".into()),
        ];
        for oddity in oddities {
            assert_eq!(founders(|all| oddity(&mut all[1])), [false; 3]);
        }
    }
}
