//! The starter files, saved again in the ways that people do.

use std::io::Write;
use std::process::Stdio;

use flate2::Compression;
use flate2::write::GzEncoder;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use serde_json::{Map, Value, json};

use crate::support::{Sandbox, assert_says, figures};

const TABLES: [&str; 4] = ["gpus.csv", "allocations.csv", "incidents.csv", "samples.csv"];

pub(crate) fn starter() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("init .");
    sandbox
}

fn rows(sandbox: &Sandbox, name: &str) -> Vec<Vec<String>> {
    sandbox
        .read(name)
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split(',').map(String::from).collect())
        .collect()
}

fn entries(rows: &[Vec<String>]) -> Vec<Value> {
    let value = |cell: &String| {
        cell.parse::<i64>().map_or(if cell.is_empty() { Value::Null } else { json!(cell) }, Value::from)
    };
    rows[1..]
        .iter()
        .map(|row| rows[0].iter().cloned().zip(row.iter().map(value)).collect::<Map<_, _>>().into())
        .collect()
}

pub(crate) fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

pub(crate) fn workbook(sandbox: &Sandbox) -> Vec<u8> {
    let (mut book, dated) = (Workbook::new(), Format::new().set_num_format("d/m/yy h:mm"));
    book.add_worksheet().write(0, 0, "Notes for the reader").unwrap();
    for name in TABLES {
        let sheet = book.add_worksheet().write(0, 1, "June").unwrap();
        for (row, cells) in (2..).zip(rows(sandbox, name)) {
            for (column, cell) in (1..).zip(cells) {
                match (cell.parse::<u32>(), ExcelDateTime::parse_from_str(&cell.replace('T', " "))) {
                    (Ok(number), _) => sheet.write(row, column, number),
                    (_, Ok(time)) if cell.starts_with("2026") => {
                        sheet.write_with_format(row, column, &time, &dated)
                    }
                    _ => sheet.write(row, column, &cell),
                }
                .unwrap();
            }
        }
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn every_container_gives_the_clean_files_figures() {
    let sandbox = starter();
    let clean = figures(sandbox.json("reconcile ."));
    assert_eq!(clean["statements"][0]["money"]["due"], "2721.60");
    assert_says(&sandbox.refusal("init ."), &["already has"]);
    type Saving = fn(&[Vec<String>]) -> Vec<u8>;
    let savings: [Saving; 5] = [
        |rows| format!("{:#}", Value::from(entries(rows))).into_bytes(),
        |rows| json!({ "rows": entries(rows) }).to_string().into_bytes(),
        |rows| gzipped(entries(rows).iter().map(|it| format!("{it}\r\n")).collect::<String>().as_bytes()),
        |rows| gzipped(rows.iter().map(|row| row.join("\t") + "\n").collect::<String>().as_bytes()),
        |rows| {
            rows.iter()
                .map(|row| {
                    row.join(";")
                        .replace("2026-06-01T00:00", "46174")
                        .replace("2026-06-17T02:00", "46190,08333333")
                        + "\n"
                })
                .collect::<String>()
                .into_bytes()
        },
    ];
    for (index, save) in savings.into_iter().enumerate() {
        TABLES.iter().for_each(|name| sandbox.write(&format!("{name}.saved"), save(&rows(&sandbox, name))));
        assert_eq!(
            figures(sandbox.json(&format!("reconcile contracts.toml {}.saved", TABLES.join(".saved ")))),
            clean,
            "{index}"
        );
    }
    let reservation = json!({ "model": "H100", "gpus": 2, "end": null, "rate": 2.1 });
    let sla = json!({ "unit": "node", "swaps": "same_unit", "tiers": [{ "below": "99.5", "credit": 10 }] });
    let contract = json!({ "id": "example", "customer": "Example Customer", "start": "2026-06-01", "through": "2026-06-30", "reservation": [reservation], "sla": sla, "end": null });
    let terms =
        format!("{:#}", json!({ "price": [{ "model": "H100", "rate": "3.00" }], "contract": [contract] }));
    sandbox.write("terms.json", &terms);
    sandbox.write("book", workbook(&sandbox));
    let mut reading = sandbox
        .command("reconcile terms.json - --format json")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    reading.stdin.take().unwrap().write_all(&workbook(&sandbox)).unwrap();
    assert_eq!(figures(serde_json::from_slice(&reading.wait_with_output().unwrap().stdout).unwrap()), clean);
    sandbox.write("terms.json", terms.replace("2.1", "\"dear\""));
    let line = terms.lines().position(|line| line.contains("2.1")).unwrap() + 1;
    assert_says(&sandbox.refusal("reconcile terms.json"), &[&format!("terms.json:{line}"), "rate"]);
}

#[test]
fn the_order_of_dates_is_settled_by_the_whole_file_and_any_column_can_be_named() {
    let sandbox = starter();
    let command =
        "reconcile contracts.toml gpus.csv mine.csv --map Kunde=contract --map start=Von --map Bis=end";
    let allocated = |rows: &str| {
        sandbox.write("mine.csv", format!("Kunde;node;Von;Bis\n{rows}"));
        sandbox.json(command)["statements"][0]["hours"]["allocated"].take()
    };
    assert_eq!(
        allocated("example;node-1;01/06/2026;02/06/2026\nexample;node-1;12/06/2026;13/06/2026\n"),
        "96.000000"
    );
    assert_eq!(
        allocated("example;node-1;06/01/2026;06/02/2026\nexample;node-1;06/12/2026;06/13/2026\n"),
        "96.000000"
    );
    sandbox.write("mine.csv", "Kunde;node;Von;Bis\nexample;node-1;01/06/2026;02/06/2026\n");
    assert_says(&sandbox.refusal(command), &["mine.csv:2", "--date-order"]);
}

#[test]
fn input_past_a_limit_is_refused_with_its_cause() {
    let sandbox = starter();
    let whole = gzipped(sandbox.read("gpus.csv").as_bytes());
    let cases = [
        (
            [
                gzipped(b"gpu,node,model,start\n"),
                gzipped(
                    &b",,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,"
                        .repeat(30_000)
                        .into_iter()
                        .chain([b'\n'])
                        .collect::<Vec<_>>(),
                )
                .repeat(80),
            ]
            .concat(),
            "times its size",
        ),
        (whole[..whole.len() - 12].to_vec(), "cut off"),
        (format!("{{\"a\":{}", "[".repeat(100_000)).into_bytes(), "recursion limit"),
        (format!("DCGM_FI_DEV_GPU_UTIL{}", " ".repeat(2 << 20)).into_bytes(), "longer than 1 MiB"),
        (b"PK\x03\x04 and nothing more".to_vec(), "not an xlsx workbook"),
    ];
    for (bytes, cause) in cases {
        sandbox.write("input", bytes);
        assert_says(&sandbox.refusal("reconcile input"), &[cause]);
    }
}

#[test]
fn what_a_workbook_does_not_show_plainly_is_named() {
    let sandbox = starter();
    let save = |change: fn(&mut rust_xlsxwriter::Worksheet)| {
        let mut book = Workbook::new();
        book.add_worksheet().write_row(0, 0, ["gpu", "node", "model", "start"]).unwrap();
        let sheet = book.add_worksheet().write_row(0, 0, ["contract", "node", "start", "end"]).unwrap();
        change(
            sheet
                .write_row_matrix(1, 0, [["example", "a", "2026-06-01"], ["example", "b", "2026-06-01"]])
                .unwrap(),
        );
        book.save(sandbox.path("book.xlsx")).unwrap();
    };
    save(|sheet| _ = sheet.merge_range(1, 3, 2, 3, "2026-06-02", &Format::new()).unwrap());
    assert_says(&sandbox.refusal("reconcile book.xlsx"), &["book.xlsx[Sheet2]", "merged down from row 2"]);
    save(|sheet| _ = sheet.set_formula_result_default("").write_formula(1, 3, "=C2+1").unwrap());
    sandbox.ok("reconcile book.xlsx");
    // That formula gave empty text. Some libraries write one with no result at all.
    let mut whole = zip::ZipArchive::new(std::fs::File::open(sandbox.path("book.xlsx")).unwrap()).unwrap();
    let mut bare = zip::ZipWriter::new(std::fs::File::create(sandbox.path("bare.xlsx")).unwrap());
    for index in 0..whole.len() {
        let member = whole.by_index(index).unwrap();
        bare.start_file(member.enclosed_name().unwrap().display(), zip::write::SimpleFileOptions::default())
            .unwrap();
        bare.write_all(std::io::read_to_string(member).unwrap().replace(r#" t="str""#, "").as_bytes())
            .unwrap();
    }
    bare.finish().unwrap();
    assert_says(&sandbox.refusal("reconcile bare.xlsx"), &["row 2 has never been calculated"]);
    save(|sheet| _ = sheet.set_hidden(true));
    assert_says(&crate::support::notes(&mut sandbox.command("reconcile book.xlsx")), &["[Sheet2]", "hidden"]);
}
