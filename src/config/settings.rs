//! The configuration file and the environment. Both are turned into flags, so that they are checked as
//! flags are: a flag that is given wins over its variable, and that over the file.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command};
use gpuledger_core::quote;
use toml_edit::{Document, Item, Value};

use crate::credentials::{TOKEN_VARIABLE, read_small, trimmed};
use crate::flags::NVML_HEADING;

/// What `--check` prints.
pub(crate) const SOUND: &str = "The settings are sound.\n";
const FILE_VARIABLE: &str = "GPULEDGER_CONFIG";
/// What `[client]` may say, for every command that can take `--server` in place of `--data`.
const CLIENT_FLAGS: [&str; 5] = ["server", "token-file", "tls-ca", "tls-cert", "tls-key"];
/// These flags cannot be settings, since they say what to do this once.
const FLAGS_ONLY: [&str; 4] = ["config", "check", "help", "replay"];

/// A flag's value, as the file or a variable gives it.
struct Setting {
    table: String,
    flag: String,
    /// Where it was written, for messages.
    origin: String,
    values: Vec<OsString>,
}

fn variable_of(flag: &str) -> String {
    format!("GPULEDGER_{}", flag.to_uppercase().replace('-', "_"))
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The flags that a table may set.
fn flags_of<'c>(cli: &'c Command, table: &str) -> Option<Vec<&'c Arg>> {
    let (command, only): (_, &[&str]) = match table {
        "serve" | "collect" => (table, &[]),
        "client" => ("nodes", &CLIENT_FLAGS),
        _ => return None,
    };
    let is_setting = |flag: &str| !FLAGS_ONLY.contains(&flag) && (only.is_empty() || only.contains(&flag));
    Some(
        cli.find_subcommand(command)?
            .get_arguments()
            .filter(|arg| arg.get_long().is_some_and(is_setting))
            .collect(),
    )
}

impl Setting {
    /// The setting as words of a command line. Each value is tried alone, so that an error is reported where
    /// the value was written.
    fn words(&self, arg: &Arg) -> Result<Vec<OsString>> {
        let origin = &self.origin;
        let flag = OsString::from(format!("--{}", self.flag));
        let may_stand_alone = arg.get_num_args().is_some_and(|range| range.min_values() == 0);
        let takes_true = arg.get_possible_values().iter().any(|choice| choice.get_name() == "true");
        match (arg.get_action(), self.values.as_slice()) {
            (ArgAction::SetTrue, [value]) if value == "true" || value == "1" => return Ok(vec![flag]),
            (ArgAction::SetTrue, [value]) if value == "false" || value == "0" => return Ok(Vec::new()),
            (ArgAction::SetTrue, _) => bail!("{origin}: it is on or off; write true or false"),
            (ArgAction::Append, []) if may_stand_alone => return Ok(vec![flag]),
            (ArgAction::Set, [value]) if (value == "true" || value == "false") && !takes_true => {
                ensure!(may_stand_alone, "{origin}: it is no switch; give it a value, or leave it out");
                return Ok(if value == "true" { vec![flag] } else { Vec::new() });
            }
            (ArgAction::Append, _) | (_, [_]) => {}
            _ => bail!("{origin}: it takes one value, and not a list; remove the brackets"),
        }

        let alone = Arg::new("value")
            .long(self.flag.clone())
            .value_parser(arg.get_value_parser().clone())
            .value_delimiter(arg.get_value_delimiter());
        let word = |value: &OsString| {
            let word = [flag.as_os_str(), value].join(OsStr::new("="));
            let tried = Command::new("gpuledger")
                .no_binary_name(true)
                .arg(alone.clone())
                .try_get_matches_from([&word]);
            tried.map(|_| word).map_err(|error| {
                let choices: Vec<String> =
                    arg.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
                let problem = std::error::Error::source(&error)
                    .map_or_else(|| format!("write one of {}", choices.join(", ")), ToString::to_string);
                anyhow!("{origin}: {} will not do: {problem}", quote(&value.to_string_lossy()))
            })
        };
        self.values.iter().map(word).collect()
    }
}

/// A file of settings.
pub(crate) struct Source<'a> {
    path: &'a Path,
    text: &'a str,
}

impl<'a> Source<'a> {
    pub(crate) fn parse(path: &'a Path, bytes: &'a [u8]) -> Result<(Self, Document<&'a str>)> {
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
            .with_context(|| format!("{} is not UTF-8; save it as that", path.display()))?;
        let source = Source { path, text };
        let document = Document::parse(text).map_err(|error| {
            anyhow!(
                "{}: {}; correct the TOML, in which text goes in straight quotes",
                source.place(error.span()),
                error.message().replace('\n', ", ")
            )
        })?;
        Ok((source, document))
    }

    /// The path and the line on which `span` begins, for messages.
    pub(crate) fn place(&self, span: Option<Range<usize>>) -> String {
        let start = span.map_or(0, |span| span.start);
        let line = 1 + self.text.bytes().take(start).filter(|byte| *byte == b'\n').count();
        format!("{}:{line}", self.path.display())
    }

    /// One value as it would be typed after its flag. `None` for a list or a table.
    fn typed(&self, value: &Value) -> Option<OsString> {
        match value {
            Value::String(string) => Some(string.value().into()),
            Value::Array(_) | Value::InlineTable(_) => None,
            _ => Some(self.text.get(value.span()?)?.replace('_', "").into()),
        }
    }

    /// The values of a key. `None` unless it holds one plain value, or a list of them.
    pub(crate) fn values(&self, item: &Item) -> Option<Vec<OsString>> {
        match item.as_value()? {
            Value::Array(values) => values.iter().map(|value| self.typed(value)).collect(),
            value => Some(vec![self.typed(value)?]),
        }
    }
}

/// The whole file is checked, whichever command runs.
fn read_file(cli: &Command, path: &Path) -> Result<Vec<Setting>> {
    let bytes = read_small(path)?;
    let (source, document) = Source::parse(path, &bytes)?;

    let mut settings: Vec<Setting> = Vec::new();
    for (table, item) in document.iter() {
        let Some((flags, entries)) = flags_of(cli, table).zip(item.as_table_like()) else {
            bail!(
                "{}: there is no table {}; put each key under [serve], [collect] or [client]",
                source.place(document.key(table).and_then(|key| key.span())),
                quote(table)
            );
        };
        for (key, item) in entries.iter() {
            let flag = key.replace('_', "-");
            let place = source.place(entries.key(key).and_then(|key| key.span()));
            let origin = format!("{place}: {table}.{}", trimmed(key.as_bytes()));
            let Some(arg) = flags.iter().find(|arg| arg.get_long() == Some(&flag)) else {
                let known: Vec<&str> = flags.iter().filter_map(|arg| arg.get_long()).collect();
                let keys = known.join(", ").replace('-', "_");
                bail!("{origin}: there is no such key; [{table}] takes {keys}");
            };
            let is_repeated = settings.iter().any(|earlier| earlier.table == table && earlier.flag == flag);
            ensure!(!is_repeated, "{origin}: it is also written with - for _; remove one");

            let values = source
                .values(item)
                .with_context(|| format!("{origin}: it holds a table; write it as key = value"))?;
            let setting = Setting { table: table.to_owned(), flag, origin, values };
            setting.words(arg)?;
            settings.push(setting);
        }
    }
    Ok(settings)
}

/// The subcommand that will run, such as `token create`, and its matches.
fn innermost<'a>(mut command: &'a Command, mut matches: &'a ArgMatches) -> (&'a Command, &'a ArgMatches) {
    while let Some((name, inner_matches)) = matches.subcommand()
        && let Some(inner) = command.find_subcommand(name)
    {
        command = inner;
        matches = inner_matches;
    }
    (command, matches)
}

/// The settings of the file that `--config` or its variable names, if either does.
fn file_settings(cli: &Command, matches: &ArgMatches) -> Result<Vec<Setting>> {
    let given = matches.try_get_one::<PathBuf>("config").ok().flatten().cloned();
    match given.or(variable(FILE_VARIABLE).map(PathBuf::from)) {
        Some(path) => read_file(cli, &path),
        None => Ok(Vec::new()),
    }
}

/// The setting that the flag's variable gives, if that is set.
fn variable_setting(table: &str, flag: &str, arg: &Arg) -> Option<Setting> {
    let origin = variable_of(flag);
    let value = variable(&origin)?;
    let values = match arg.get_action() {
        // A list is split at spaces and not at commas, since an amount may have commas.
        ArgAction::Append => value.to_string_lossy().split_whitespace().map(OsString::from).collect(),
        _ => vec![value],
    };
    Some(Setting { table: table.to_owned(), flag: flag.to_owned(), origin, values })
}

/// The command line, with a flag for each setting that it leaves unsaid.
pub(crate) fn complete(mut cli: Command, mut line: Vec<OsString>) -> Result<Vec<OsString>> {
    let Ok(given) = cli.clone().ignore_errors(true).try_get_matches_from(&line) else { return Ok(line) };
    cli.build();
    let (command, matches) = innermost(&cli, &given);

    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    let is_given = |flag: &str| {
        line[..end].iter().any(|word| {
            let name = word.as_encoded_bytes().split(|byte| *byte == b'=').next();
            name == Some(format!("--{flag}").as_bytes())
        })
    };
    let takes = |flag: &str| command.get_arguments().any(|arg| arg.get_long() == Some(flag));
    let table = match command.get_name() {
        _ if is_given("help") || line.iter().any(|word| word == "-h") => return Ok(line),
        "serve" => "serve",
        "collect" | "doctor" => "collect",
        _ if takes("server") && !is_given("data") => "client",
        _ => return Ok(line),
    };

    let file = file_settings(&cli, matches)?;
    let mut words = Vec::new();
    for arg in flags_of(&cli, table).unwrap_or_default() {
        let Some(flag) = arg.get_long() else { continue };
        // A recording is not read through NVML.
        let is_unused = is_given("replay") && arg.get_help_heading() == Some(NVML_HEADING);
        if !takes(flag) || is_given(flag) || is_unused {
            continue;
        }
        if let Some(setting) = variable_setting(table, flag, arg) {
            words.extend(setting.words(arg)?);
        } else if let Some(setting) =
            file.iter().find(|setting| setting.table == table && setting.flag == flag)
            && !(flag == "token-file" && variable(TOKEN_VARIABLE).is_some())
        {
            words.extend(setting.words(arg)?);
        }
    }
    line.splice(end..end, words);
    Ok(line)
}
