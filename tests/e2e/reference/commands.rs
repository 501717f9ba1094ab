//! The page of commands, from what the binary prints for `--help`.

use super::{check_page, link_to, page, table};
use crate::support::{Sandbox, succeed};

#[test]
fn the_commands_page_matches_the_help() {
    check_page("docs/reference/commands.md", &commands_page());
}

/// What `--help` prints for one command.
struct Help {
    /// The words after `gpuledger`, such as "token create".
    name: String,
    /// Paragraphs, of which the first is the summary.
    about: String,
    usage: String,
    sections: Vec<Section>,
}

/// The indented lines under a heading such as "Options:".
#[derive(PartialEq)]
struct Section {
    heading: String,
    lines: Vec<String>,
}

impl Help {
    fn read(sandbox: &Sandbox, name: &str) -> Self {
        // So wide that clap wraps nothing, and each paragraph is one line.
        let text = succeed(sandbox.command(&format!("{name} --help")).env("COLUMNS", "100000"));
        let (about, rest) = text.split_once("\n\nUsage: ").unwrap();
        let (usage, rest) = rest.split_once("\n\n").unwrap();
        let mut sections: Vec<Section> = Vec::new();
        for line in rest.lines().filter(|line| !line.trim().is_empty()) {
            if line.starts_with(' ') {
                sections.last_mut().unwrap().lines.push(line.to_owned());
            } else {
                let heading = line.strip_suffix(':').expect("a line with no indent is a heading");
                sections.push(Section { heading: heading.to_owned(), lines: Vec::new() });
            }
        }
        Self { name: name.to_owned(), about: about.to_owned(), usage: usage.to_owned(), sections }
    }

    /// The help of every command below this one, each followed by that of its own subcommands.
    fn read_subcommands(&self, sandbox: &Sandbox) -> Vec<Self> {
        let lists = self.sections.iter().filter(|section| section.heading == "Commands");
        let lines = lists.flat_map(|section| &section.lines);
        let words = lines.filter_map(|line| line.split_whitespace().next());
        let mut helps: Vec<Self> = Vec::new();
        for word in words.filter(|word| *word != "help") {
            let help = Self::read(sandbox, format!("{} {word}", self.name).trim());
            let below = help.read_subcommands(sandbox);
            helps.push(help);
            helps.extend(below);
        }
        helps
    }

    fn summary(&self) -> &str {
        self.about.lines().next().unwrap()
    }

    fn details(&self) -> &str {
        self.about[self.summary().len()..].trim()
    }

    fn blocks(&self, shared: &[&Section]) -> Vec<String> {
        let mut blocks = vec![
            format!("## {}", self.name),
            format!("{}.", self.summary()),
            format!("```text\n{}\n```", self.usage),
            self.details().to_owned(),
        ];
        let mut shared_links: Vec<String> = Vec::new();
        let mut examples = String::new();
        for section in &self.sections {
            match section.heading.as_str() {
                "Commands" => {}
                "Examples" => examples = section.example_block(),
                heading if shared.contains(&section) => shared_links.push(link_to(heading)),
                _ => blocks.push(section.flag_table()),
            }
        }
        if !shared_links.is_empty() {
            blocks.push(format!("Shared flags: {}.", shared_links.join(", ")));
        }
        blocks.push(examples);
        blocks
    }
}

impl Section {
    /// clap indents a flag's description by this much, and the flag itself by less.
    const DESCRIPTION_INDENT: &str = "          ";

    /// Whether the heading is one of ours for a group of flags, such as "Reading files".
    fn is_flag_group(&self) -> bool {
        !["Commands", "Arguments", "Options", "Examples"].contains(&self.heading.as_str())
    }

    fn flag_table(&self) -> String {
        let mut flags: Vec<(&str, Vec<&str>)> = Vec::new();
        for line in &self.lines {
            match line.strip_prefix(Self::DESCRIPTION_INDENT) {
                Some(paragraph) => flags.last_mut().unwrap().1.push(paragraph.trim()),
                None => flags.push((line.trim(), Vec::new())),
            }
        }
        let mut rows: Vec<[String; 2]> = Vec::new();
        for (flag, paragraphs) in flags {
            if flag != "-h, --help" {
                rows.push([format!("`{flag}`"), paragraphs.join("\n\n")]);
            }
        }
        table([&self.heading, "Meaning"], &rows)
    }

    fn example_block(&self) -> String {
        let lines: Vec<&str> = self.lines.iter().map(|line| line.strip_prefix("  ").unwrap()).collect();
        format!("```sh\n{}\n```", lines.join("\n"))
    }
}

/// The groups of flags that are the same in several commands, and so are printed once.
fn shared_groups(commands: &[Help]) -> Vec<&Section> {
    let mut shared: Vec<&Section> = Vec::new();
    for section in commands.iter().flat_map(|command| &command.sections) {
        let user_count = commands.iter().filter(|command| command.sections.contains(section)).count();
        let is_listed = shared.iter().any(|listed| listed.heading == section.heading);
        if section.is_flag_group() && user_count > 1 && !is_listed {
            shared.push(section);
        }
    }
    shared
}

fn commands_page() -> String {
    let sandbox = Sandbox::new();
    let program = Help::read(&sandbox, "");
    let commands = program.read_subcommands(&sandbox);
    let shared = shared_groups(&commands);
    let contents: Vec<[String; 2]> =
        commands.iter().map(|command| [link_to(&command.name), command.summary().to_owned()]).collect();

    let mut blocks = vec![program.details().to_owned(), table(["Command", "Purpose"], &contents)];
    blocks.extend(commands.iter().flat_map(|command| command.blocks(&shared)));
    blocks.push("## Shared flags".to_owned());
    for section in shared {
        blocks.push(format!("### {}", section.heading));
        blocks.push(section.flag_table());
    }
    page("Commands", "`gpuledger COMMAND --help`", &blocks)
}
