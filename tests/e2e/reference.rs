//! Generates the reference pages of the commands and the API, and checks the links of all the docs.
//!
//! A generated page that differs from its source fails its test. `REWRITE_COMMAND` writes both afresh.

mod api;
mod commands;
mod links;

use regex::{Captures, Regex};

use crate::support::in_project;

const REWRITE_VARIABLE: &str = "REWRITE_DOCS";
const REWRITE_COMMAND: &str = "REWRITE_DOCS=1 cargo test --workspace --test e2e reference::";

/// Compares a page with what its source gives, after rewriting it if that was asked for.
fn check_page(name: &str, generated: &str) {
    let path = in_project(name);
    if std::env::var_os(REWRITE_VARIABLE).is_some() {
        // Through a rename, so that the test of links never reads half a page.
        let draft = path.with_extension("draft");
        std::fs::write(&draft, generated).unwrap();
        std::fs::rename(&draft, &path).unwrap();
    }
    let stored = std::fs::read_to_string(&path).unwrap();
    let line_pairs = stored.lines().zip(generated.lines());
    let line_number = 1 + line_pairs.take_while(|(stored, generated)| stored == generated).count();
    assert!(
        stored == generated,
        "{name} differs from its source at line {line_number}; run: {REWRITE_COMMAND}"
    );
}

/// Puts a title and a notice of its source before a page's paragraphs, headings and tables.
fn page(title: &str, source: &str, blocks: &[String]) -> String {
    let notice = format!("Generated from {source}. After editing the source, run\n`{REWRITE_COMMAND}`.");
    let blocks: Vec<&str> = blocks.iter().map(String::as_str).filter(|block| !block.is_empty()).collect();
    format!("# {title}\n\n{notice}\n\n{}\n", with_doc_links(&blocks.join("\n\n")))
}

/// Turns each path such as `docs/reference/close.md#waivers` into a link, so that it is checked as one.
fn with_doc_links(text: &str) -> String {
    let doc_path = Regex::new(r"docs/(\w+)/([\w-]+\.md(?:#[\w-]+)?)").unwrap();
    let link = |found: &Captures| match (&found[1], &found[2]) {
        ("reference", page) => format!("[{page}]({page})"),
        (shelf, page) => format!("[{shelf}/{page}](../{shelf}/{page})"),
    };
    doc_path.replace_all(text, link).into_owned()
}

fn table<const WIDTH: usize>(titles: [&str; WIDTH], rows: &[[String; WIDTH]]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let mut lines = vec![format!("| {} |", titles.join(" | ")), format!("|{}", "---|".repeat(WIDTH))];
    for row in rows {
        let cells = row.each_ref().map(|text| table_cell(text));
        lines.push(format!("| {} |", cells.join(" | ")));
    }
    lines.join("\n")
}

/// Puts text on one line. Each paragraph and each item of a list begins after a `<br>`.
fn table_cell(text: &str) -> String {
    let with_breaks = text.replace("\n\n", "<br>").replace("\n- ", "<br>- ");
    with_breaks.replace('\n', " ").replace('|', "\\|")
}

fn link_to(heading: &str) -> String {
    format!("[{heading}](#{})", links::anchor(heading))
}
