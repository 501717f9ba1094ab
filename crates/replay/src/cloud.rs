//! The files of a made-up GPU cloud whose history runs up to the present. `demo --serve` shows it.

use std::fmt::Write;

use gpuledger_core::{DAY, HOUR, Instant, Period, Span, Zone};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const GPUS_PER_NODE: usize = 8;
/// Each model, with its nodes' prefix and how many of them there are. The L40S has no price yet.
const MODELS: [(&str, &str, usize); 3] = [("H100", "h100", 13), ("A100", "a100", 4), ("L40S", "l40s", 1)];

/// A customer that reserves H100 nodes: its id and name, its first node, how many it reserves and uses, its rate,
/// and its work.
type Tenant = (&'static str, &'static str, usize, [usize; 2], &'static str, &'static str);

const TENANTS: [Tenant; 5] = [
    ("acme", "Acme AI", 1, [2, 2], "2.10", "training"),
    ("borealis", "Borealis Research", 3, [2, 1], "2.40", "notebooks"),
    ("cobalt", "Cobalt Apps", 5, [1, 1], "2.45", "inference"),
    ("dunlin", "Dunlin Robotics", 6, [2, 2], "2.15", "training"),
    ("ember", "Ember Genomics", 8, [1, 1], "2.35", "inference"),
];
/// The customers that pay by the hour. Each has two GPUs to itself.
const PAYING_BY_THE_HOUR: [&str; 27] = [
    "Fjord Vision",
    "Gannet Labs",
    "Harbor Speech",
    "Ibis Media",
    "Juniper Health",
    "Kestrel Maps",
    "Larch Legal",
    "Marten Games",
    "Nimbus Weather",
    "Osprey Finance",
    "Pika Studio",
    "Quill Translate",
    "Rowan Materials",
    "Sable Security",
    "Tern Logistics",
    "Umber Design",
    "Vireo Audio",
    "Willow Learning",
    "Xenon Optics",
    "Yarrow Farms",
    "Zephyr Energy",
    "Alder Search",
    "Bramble Bio",
    "Cedar Motors",
    "Dace Analytics",
    "Elm Archive",
    "Finch Retail",
];
const WORKLOADS: [&str; 4] = ["training", "training", "inference", "notebooks"];
const TEAMS: [&str; 3] = ["research", "product", "evaluation"];

pub struct Cloud {
    /// Oldest first. The last is running, and the one before it is to be closed.
    pub months: [Period; 5],
    now: Instant,
}

/// The id of the contract of a customer that pays by the hour.
fn id_of(name: &str) -> String {
    name.split(' ').next().unwrap_or_default().to_lowercase()
}

/// The GPU with this `index` among those that are rented by the hour: on the H100 nodes from the tenth, then the A100s.
fn hourly_gpu(index: usize) -> String {
    let (node, gpu) = (index / GPUS_PER_NODE, index % GPUS_PER_NODE);
    if node < 4 {
        format!("h100-{:02}-gpu-{gpu}", node + 10)
    } else {
        format!("a100-{:02}-gpu-{gpu}", node - 3)
    }
}

impl Cloud {
    pub fn up_to(now: Instant) -> Self {
        let mut months = [Period::containing(now, &Zone::default()); 5];
        for index in (0..4).rev() {
            months[index] = months[index + 1].previous();
        }
        Self { months, now }
    }

    pub fn start(&self) -> Instant {
        self.at(0, 1, 0)
    }

    /// The `hour` of a `day` of the month with this index.
    pub fn at(&self, month: usize, day: i64, hour: i64) -> Instant {
        self.months[month].span(&Zone::default()).start + ((day - 1) * DAY + hour * HOUR)
    }

    /// The name and content of each file that the ledger begins with.
    pub fn files(&self) -> [(&'static str, String); 4] {
        [
            ("contracts.toml", self.contracts()),
            ("gpus.csv", self.inventory()),
            ("allocations.csv", self.allocations()),
            ("incidents.csv", self.incidents()),
        ]
    }

    /// An outage that is recorded only after its month has closed, and so makes a correction.
    pub fn late_file(&self) -> (&'static str, String) {
        let row = format!(
            "cooling,h100-03,{},{},capacity,The rack's cooling failed",
            self.at(1, 21, 6),
            self.at(1, 21, 20)
        );
        ("late.csv", format!("id,node,start,end,cause,note\n{row}\n"))
    }

    /// The GPU that a collector finds faulty, and when.
    pub fn fault(&self) -> (&'static str, Span) {
        ("h100-06-gpu-5", Span::new(self.at(3, 12, 14), self.at(3, 12, 23)))
    }

    fn inventory(&self) -> String {
        let mut rows = "gpu,node,model,start,rack,site\n".to_owned();
        for (model, prefix, node_count) in MODELS {
            for (node, gpu) in
                (1..=node_count).flat_map(|node| (0..GPUS_PER_NODE).map(move |gpu| (node, gpu)))
            {
                // Writing to a string cannot fail.
                let _ = writeln!(
                    rows,
                    "{prefix}-{node:02}-gpu-{gpu},{prefix}-{node:02},{model},{},{prefix}-r{},north",
                    self.start(),
                    node.div_ceil(4)
                );
            }
        }
        rows
    }

    fn contracts(&self) -> String {
        let start = self.start();
        let mut text =
            "[[price]]\nmodel = 'H100'\nrate = '3.00'\n[[price]]\nmodel = 'A100'\nrate = '1.80'\n".to_owned();
        for (id, name, _, [node_count, _], rate, _) in TENANTS {
            let _ = write!(
                text,
                "[[contract]]\nid = '{id}'\ncustomer = '{name}'\nstart = {start}\nend = {}\nsupport_cost = '0.10'\n\
                 [[contract.reservation]]\nmodel = 'H100'\ngpus = {}\nrate = '{rate}'\n\
                 [contract.sla]\nunit = 'node'\nswaps = 'same_unit'\nminimum_outage = '5m'\n\
                 tiers = [{{ below = '99.5', credit = '10' }}, {{ below = '95', credit = '30' }}]\n",
                self.months[0].plus(12).span(&Zone::default()).start,
                node_count * GPUS_PER_NODE
            );
            if id == "acme" {
                text += &self.terms_of_acme();
            }
        }
        for (index, name) in PAYING_BY_THE_HOUR.iter().enumerate() {
            let _ = write!(
                text,
                "[[contract]]\nid = '{}'\ncustomer = '{name}'\nstart = {start}\nincrement = '1m'\n",
                id_of(name)
            );
            if index % 4 == 0 {
                text += "[[contract.credit]]\nid = 'welcome'\namount = '500.00'\n";
            }
        }
        text
    }

    /// They follow its SLA's table, and give its home page a claim to make and balances to watch.
    fn terms_of_acme(&self) -> String {
        let last_month = self.at(3, 1, 0);
        let expiry = self.now + (20 * DAY - self.now.millis() % DAY);
        format!(
            "claim_window = '90d'\n[[contract.price]]\nmodel = 'H100'\nrate = '2.80'\n\
             [[contract.prepayment]]\nid = 'annual'\namount = '90000.00'\nstart = {last_month}\n\
             [[contract.credit]]\nid = 'research-grant'\namount = '4500.00'\nstart = {last_month}\nend = {expiry}\nmodels = ['A100']\n"
        )
    }

    fn allocations(&self) -> String {
        let mut rows = "id,contract,node,gpu,start,end,workload,label:team\n".to_owned();
        for (id, _, first_node, [_, used_count], _, workload) in TENANTS {
            for (node, team) in (first_node..first_node + used_count).zip(TEAMS) {
                let _ =
                    writeln!(rows, "{id}-{node},{id},h100-{node:02},,{},,{workload},{team}", self.start());
            }
        }
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for gpu in 0..4 {
            rows +=
                &self.sessions("acme", &format!("h100-09-gpu-{gpu}"), ("inference", TEAMS[2]), &mut random);
        }
        rows += &self.sessions("acme", "a100-04-gpu-0", ("notebooks", TEAMS[0]), &mut random);
        for (index, name) in PAYING_BY_THE_HOUR.iter().enumerate() {
            for gpu in [2 * index, 2 * index + 1] {
                let work = (WORKLOADS[index % WORKLOADS.len()], TEAMS[gpu % TEAMS.len()]);
                rows += &self.sessions(&id_of(name), &hourly_gpu(gpu), work, &mut random);
            }
        }

        // Last month has a model with no price, and a GPU that was billed twice.
        let _ = writeln!(
            rows,
            "harbor-trial,harbor,l40s-01,,{},{},inference,product",
            self.at(3, 18, 9),
            self.at(3, 21, 17)
        );
        for (id, first_day, last_day) in [("ibis", 5, 9), ("juniper", 8, 11)] {
            let _ = writeln!(
                rows,
                "{id}-burst,{id},,h100-09-gpu-7,{},{},training,research",
                self.at(3, first_day, 8),
                self.at(3, last_day, 8)
            );
        }
        rows
    }

    /// One GPU's allocations to `contract`, with pauses between them. The last may still be running.
    fn sessions(
        &self,
        contract: &str,
        gpu: &str,
        (workload, team): (&str, &str),
        random: &mut ChaCha8Rng,
    ) -> String {
        let mut rows = String::new();
        let mut start = self.start() + random.random_range(0..72) * HOUR;
        while start < self.now {
            let end = start + random.random_range(6..120) * HOUR;
            let ended = if end < self.now { end.to_string() } else { String::new() };
            let _ = writeln!(
                rows,
                "{gpu}-{},{contract},,{gpu},{start},{ended},{workload},{team}",
                start.millis() / HOUR
            );
            start = end + random.random_range(4..90) * HOUR;
        }
        rows
    }

    fn incidents(&self) -> String {
        let all = [
            ("nvswitch", "h100-02", (2, 17, 2), 9, "provider", "An NVSwitch failed, and was replaced"),
            ("firmware", "h100-01", (3, 9, 3), 1, "maintenance", "Firmware update"),
            ("power", "h100-08", (3, 24, 19), 6, "provider", "A power supply failed"),
        ];
        let mut rows = "id,node,start,end,cause,note\n".to_owned();
        for (id, node, (month, day, hour), length, cause, note) in all {
            let _ = writeln!(
                rows,
                "{id},{node},{},{},{cause},\"{note}\"",
                self.at(month, day, hour),
                self.at(month, day, hour + length)
            );
        }
        rows
    }
}
