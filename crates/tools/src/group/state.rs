//! The text of `GROUP INFO`, as a table and a verdict.

use crate::client::info_field;

pub struct State {
    pub id: String,
    /// Of the member that was asked.
    pub address: String,
    pub leads: bool,
    pub leader: Option<String>,
    pub problem: Option<String>,
    pub last_index: u64,
    term: u64,
    /// The median and the 99th percentile.
    latency_us: Option<(u64, u64)>,
    pub members: Vec<Member>,
}

pub struct Member {
    pub address: String,
    id: String,
    role: String,
    pub health: String,
    lag: Option<u64>,
}

impl Member {
    fn parse(record: &str) -> Option<Self> {
        let part =
            |name| record.split(',').find_map(|part| Some(part.strip_prefix(name)?.strip_prefix('=')?.to_owned()));
        let lag = part("lag")?.parse().ok();
        Some(Self { address: part("address")?, id: part("id")?, role: part("role")?, health: part("health")?, lag })
    }

    fn votes(&self) -> bool {
        self.role != "learner"
    }

    pub fn is_well(&self) -> bool {
        self.votes() && self.health == "ok"
    }
}

impl State {
    pub fn parse(info: &str) -> Option<Self> {
        let text = |name: &str| Some(info_field(info, &format!("group_{name}"))?.replace(char::is_control, " "));
        let number = |name: &str| text(name)?.parse::<u64>().ok();
        let members = (0..number("members")?).map(|number| Member::parse(&text(&format!("member{number}"))?));
        Some(Self {
            id: text("id")?,
            address: text("address")?,
            leads: number("is_leader")? == 1,
            leader: text("leader").filter(|leader| !leader.is_empty()),
            problem: text("problem"),
            last_index: number("last_index")?,
            term: number("term")?,
            latency_us: number("commit_latency_p50_usec").zip(number("commit_latency_p99_usec")),
            members: members.collect::<Option<_>>()?,
        })
    }

    fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        if self.members.is_empty() {
            faults.push("This server has not joined a group yet.".into());
        } else if self.leader.is_none() {
            faults.push("The group has no leader.".into());
        }
        faults.extend(self.problem.iter().map(|problem| format!("The member that was asked says: {problem}.")));
        faults.extend(self.members.iter().filter(|member| !member.is_well()).map(|member| match &*member.health {
            "ok" => format!("{} does not vote until it has caught up.", member.address),
            "failed" => format!("{} has failed. GROUP INFO there says why.", member.address),
            "replaced" => format!("{} has lost its files, or is another server.", member.address),
            health => format!("{} is {health}.", member.address),
        }));
        faults
    }

    fn print_members(&self) {
        let width = self.members.iter().map(|member| member.address.chars().count()).max().unwrap_or(0);
        let row = |address: &str, id: &str, role: &str, health: &str, lag: &str| {
            say!("{address:width$}  {id:16}  {role:8}  {health:11}  {lag:>7}");
        };
        row("member", "node", "role", "health", "lag");
        for Member { address, id, role, health, lag } in &self.members {
            row(address, id, role, health, &lag.map_or("-".into(), |lag| lag.to_string()));
        }
    }

    /// Returns whether all is well.
    pub fn print(&self) -> bool {
        if !self.members.is_empty() {
            say!("Group {}, in term {}, as {} sees it", self.id, self.term, self.address);
            self.print_members();
        }
        if let Some((median, tail)) = self.latency_us {
            say!(
                "A commit takes {:.2} ms, and {:.2} ms at the 99th percentile.",
                median as f64 / 1e3,
                tail as f64 / 1e3
            );
        }
        let faults = self.faults();
        faults.iter().for_each(|fault| say!("[ERR] {fault}"));
        if faults.is_empty() {
            let count = self.members.len();
            say!("[OK] All members are well. The group bears the loss of {} of its {count}.", (count - 1) / 2);
        }
        faults.is_empty()
    }
}
