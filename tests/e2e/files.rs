//! Files as people really save them give the clean file's figures, or a message that names the cause.

use crate::support::{Sandbox, assert_says, figures};

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn resaved_files_give_the_same_figures() {
    type Resave = fn(&str) -> Vec<u8>;
    let any_file: [(&str, Resave); 4] = [
        ("a byte order mark", |text| format!("\u{feff}{text}").into()),
        ("Windows line ends", |text| text.replace('\n', "\r\n").into()),
        ("no last line end", |text| text.trim_end().into()),
        ("UTF-16", utf16),
    ];
    let tables: [(&str, Resave); 6] = [
        ("old Mac line ends", |text| text.replace('\n', "\r").into()),
        ("semicolons", |text| text.replace(',', ";").into()),
        ("tabs", |text| text.replace(',', "\t").into()),
        ("a title and blank rows", |text| format!("June export\n\n{text}\n,,\n").into()),
        ("spaces", |text| text.replace(',', " , ").into()),
        ("quotes", |text| {
            text.lines()
                .map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")))
                .collect::<String>()
                .into()
        }),
    ];
    let clean = Sandbox::with_copy("tests/cases/every-credit");
    let expected = figures(clean.json("reconcile in"));
    let files = ["gpus.csv", "allocations.csv", "incidents.csv", "samples.csv", "contracts.toml"];
    for (resavings, files) in [(&any_file[..], &files[..]), (&tables[..], &files[..4])] {
        for (what, resave) in resavings {
            let sandbox = Sandbox::with_copy("tests/cases/every-credit");
            for file in files.iter().map(|file| format!("in/{file}")) {
                sandbox.write(&file, resave(&clean.read(&file)));
            }
            assert_eq!(figures(sandbox.json("reconcile in")), expected, "{what}");
        }
    }
}

#[test]
fn what_could_be_misread_is_refused_with_its_cause() {
    let contract = "[[contract]]\nid = 'a'\nstart = 2026-06-01\n";
    let long_line = format!("gpu,start,cause\n{}", "x".repeat(20 << 20));
    let cases: [(&str, &[&str]); 11] = [
        (
            "timestamp,utilization.gpu\n1780272000,100\n1780272000,0\n1780272001,100\n1780272001,0\n",
            &["several GPUs"],
        ),
        ("gpu,start,end,utilization,void\ng,2026-06-01,2026-06-02,5,true\n", &["cannot be withdrawn"]),
        ("gpu,start,cause\ng,01/02/2026,provider\n", &["--date-order"]),
        (
            "gpu,start,end,cause\ng,2026-06-02,2026-06-01,provider\n",
            &["f:2: field \"end\"", "before the start"],
        ),
        ("gpu,start,cause\ng,2026-06-01,weather\n", &["f:2: field \"cause\"", "force_majeure"]),
        (
            "contract,gpu,start,end\na,g,2026-06-01,\na,g,2026-06-01,2026-06-02\n",
            &["f:3:", "line 2", "own id"],
        ),
        ("contract,gpu,start,finish\na,g,2026-06-01,2026-06-02\n", &["\"finish\"", "rename it to end"]),
        ("utilization.gpu [%], name\n5 %, Tesla T4\n", &["--start", "--interval"]),
        (&format!("{contract}netting = 'daily'\n"), &["f:4: field \"netting\"", "instant, hour, period"]),
        (
            &format!("{contract}[[contract.credit]]\nid = 'c'\namount = 1.005\n"),
            &["f:6: field \"amount\"", "2 decimals"],
        ),
        (&long_line, &["f:2:"]),
    ];
    for (content, parts) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("f", content);
        assert_says(&sandbox.refusal("reconcile f"), parts);
    }
}

#[test]
fn a_point_reading_covers_the_time_since_the_last_unless_that_is_a_gap() {
    let sandbox = Sandbox::new();
    let rows =
        [("00:00", "100 %"), ("00:06", "50 %"), ("00:12", "[N/A]"), ("00:18", "0 %"), ("01:00", "100 %")];
    let rows = rows.map(|(time, reading)| format!("2026/06/02 {time}:00.000, 0, {reading}\n")).concat();
    sandbox.write("gpu.log", format!("timestamp, index, utilization.gpu [%]\n{rows}"));
    let hours = &sandbox.json("reconcile gpu.log")["fleet"]["hours"];
    let got = ["active", "idle", "unobserved"].map(|key| hours[key].as_str().unwrap());
    assert_eq!(got, ["0.250000", "0.150000", "0.700000"]);
}

#[test]
fn a_log_keeps_running_forward_through_a_repeated_hour() {
    let sandbox = Sandbox::new();
    let rows = ["00:30", "01:00", "01:30", "01:00", "01:30", "02:00"]
        .map(|time| format!("2025/11/02 {time}:00.000, 100\n"));
    sandbox.write("gpu.log", format!("timestamp, utilization.gpu\n{}", rows.concat()));
    let hours = &sandbox.json("reconcile gpu.log --time-zone America/New_York")["fleet"]["hours"];
    assert_eq!([&hours["active"], &hours["available"]], ["3.000000"; 2]);
}

#[test]
fn what_had_to_be_assumed_is_noted() {
    for (content, note) in [
        ("gpu,start,end\ng,2026-06-01,2026-06-02\n", "each is the provider's outage"),
        ("gpu,start,end,cause\ng,2026-06-01\n", "short of cells, first on line 2"),
        ("id,contract,node,start\n1,a,n,2026-06-01\n1,a,m,2026-06-01\n", "Line 3 has the id of line 2"),
        (
            "timestamp,index,utilization.gpu\n1780272000,0,9\n1780272000,0,5\n1780272060,0,ERR!\n",
            "the first stands",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("f", content);
        let output = sandbox.command("reconcile f").output().unwrap();
        assert!(output.status.success(), "{content}");
        assert_says(&String::from_utf8_lossy(&output.stderr), &[note]);
    }
}
