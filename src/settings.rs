//! The configuration file and the environment. Both are turned into flags, so that they are checked as
//! flags are: a flag that is given wins over its variable, and that over the file.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, Command};
use gpuledger_core::quote;
use toml_edit::{Document, Item, Value};

use crate::credentials::{TOKEN_VARIABLE, read_small, trimmed};

/// What `--check` prints.
pub(crate) const SOUND: &str = "The settings are sound.\n";
const FILE_VARIABLE: &str = "GPULEDGER_CONFIG";
/// What `[client]` may say, for every command that can take `--server` in place of `--data`.
const CLIENT_FLAGS: [&str; 5] = ["server", "token-file", "tls-ca", "tls-cert", "tls-key"];
/// They say what to do this once, and not how.
const FLAGS_ONLY: [&str; 4] = ["config", "check", "help", "replay"];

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
            .filter(|it| it.get_long().is_some_and(is_setting))
            .collect(),
    )
}

impl Setting {
    /// Each is tried alone, so that a fault is reported where it was written.
    fn words(&self, arg: &Arg) -> Result<Vec<OsString>> {
        let (origin, flag) = (&self.origin, OsString::from(format!("--{}", self.flag)));
        let may_stand_alone = arg.get_num_args().is_some_and(|it| it.min_values() == 0);
        let takes_true = arg.get_possible_values().iter().any(|it| it.get_name() == "true");
        match (arg.get_action(), self.values.as_slice()) {
            (ArgAction::SetTrue, [value]) if value == "true" || value == "1" => return Ok(vec![flag]),
            (ArgAction::SetTrue, [value]) if value == "false" || value == "0" => return Ok(Vec::new()),
            (ArgAction::SetTrue, _) => bail!("{origin}: it is on or off; write true or false"),
            (ArgAction::Append, []) if may_stand_alone => return Ok(vec![flag]),
            (ArgAction::Set, [value]) if (value == "true" || value == "false") && !takes_true => {
                ensure!(may_stand_alone, "{origin}: it is no switch; give it a value, or leave it out");
                return Ok(Vec::from_iter((value == "true").then_some(flag)));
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
                    arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
                let problem = std::error::Error::source(&error)
                    .map_or_else(|| format!("write one of {}", choices.join(", ")), ToString::to_string);
                anyhow!("{origin}: {} will not do: {problem}", quote(&value.to_string_lossy()))
            })
        };
        self.values.iter().map(word).collect()
    }
}

/// The whole file is checked, whichever command runs.
fn read_file(cli: &Command, path: &Path) -> Result<Vec<Setting>> {
    let bytes = read_small(path)?;
    let text = str::from_utf8(&bytes)
        .ok()
        .filter(|it| !it.contains('\0'))
        .with_context(|| format!("{} is not UTF-8; save it as that", path.display()))?;
    let place = |span: Option<std::ops::Range<usize>>| {
        format!(
            "{}:{}",
            path.display(),
            1 + bytes.iter().take(span.map_or(0, |it| it.start)).filter(|it| **it == b'\n').count()
        )
    };
    let document = Document::parse(text).map_err(|error| {
        anyhow!(
            "{}: {}; correct the TOML, in which text goes in straight quotes",
            place(error.span()),
            error.message().replace('\n', ", ")
        )
    })?;
    let typed = |value: &Value| match value {
        Value::String(it) => Some(it.value().into()),
        Value::Array(_) | Value::InlineTable(_) => None,
        _ => Some(text.get(value.span()?)?.replace('_', "").into()),
    };
    let mut settings = Vec::new();
    for (table, item) in document.iter() {
        let Some((flags, entries)) = flags_of(cli, table).zip(item.as_table_like()) else {
            bail!(
                "{}: there is no table {}; put each key under [serve], [collect] or [client]",
                place(document.key(table).and_then(|it| it.span())),
                quote(table)
            );
        };
        for (key, item) in entries.iter() {
            let (flag, origin) = (
                key.replace('_', "-"),
                format!(
                    "{}: {table}.{}",
                    place(entries.key(key).and_then(|it| it.span())),
                    trimmed(key.as_bytes())
                ),
            );
            let Some(arg) = flags.iter().find(|it| it.get_long() == Some(&flag)) else {
                let keys = flags
                    .iter()
                    .filter_map(|it| it.get_long())
                    .collect::<Vec<_>>()
                    .join(", ")
                    .replace('-', "_");
                bail!("{origin}: there is no such key; [{table}] takes {keys}");
            };
            let is_repeated = settings.iter().any(|it: &Setting| it.table == table && it.flag == flag);
            ensure!(!is_repeated, "{origin}: it is also written with - for _; remove one");
            let values = match item {
                Item::Value(Value::Array(values)) => values.iter().map(typed).collect(),
                other => other.as_value().and_then(typed).map(|value| vec![value]),
            };
            let values =
                values.with_context(|| format!("{origin}: it holds a table; write it as key = value"))?;
            let setting = Setting { table: table.to_owned(), flag, origin, values };
            setting.words(arg)?;
            settings.push(setting);
        }
    }
    Ok(settings)
}

/// The command line, with a flag for each setting that it leaves unsaid.
pub(crate) fn complete(mut cli: Command, mut line: Vec<OsString>) -> Result<Vec<OsString>> {
    let Ok(given) = cli.clone().ignore_errors(true).try_get_matches_from(&line) else { return Ok(line) };
    cli.build();
    let (mut command, mut matches) = (&cli, &given);
    while let Some((inner, of_inner)) =
        matches.subcommand().and_then(|(name, it)| Some((command.find_subcommand(name)?, it)))
    {
        (command, matches) = (inner, of_inner);
    }
    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    let says = |flag: &str| {
        line[..end].iter().any(|word| {
            word.as_encoded_bytes().split(|it| *it == b'=').next() == Some(format!("--{flag}").as_bytes())
        })
    };
    let has = |flag: &str| command.get_arguments().any(|it| it.get_long() == Some(flag));
    let table = match command.get_name() {
        _ if says("help") || line.iter().any(|word| word == "-h") => return Ok(line),
        "serve" => "serve",
        "collect" | "doctor" => "collect",
        _ if has("server") && !says("data") => "client",
        _ => return Ok(line),
    };
    let path = matches
        .try_get_one::<PathBuf>("config")
        .ok()
        .flatten()
        .cloned()
        .or(variable(FILE_VARIABLE).map(PathBuf::from));
    let (file, mut words) =
        (path.map(|path| read_file(&cli, &path)).transpose()?.unwrap_or_default(), Vec::new());
    for arg in flags_of(&cli, table).unwrap_or_default() {
        // A recording is not read through NVML.
        let is_wanted = |flag: &&str| {
            has(flag)
                && !says(flag)
                && !(says("replay") && arg.get_help_heading() == Some(crate::flags::NVML_HEADING))
        };
        let Some(flag) = arg.get_long().filter(is_wanted) else { continue };
        if let Some(value) = variable(&variable_of(flag)) {
            let values = match arg.get_action() {
                // Not at commas, which may be an amount's.
                ArgAction::Append => value.to_string_lossy().split_whitespace().map(OsString::from).collect(),
                _ => vec![value],
            };
            words.extend(
                Setting { table: table.to_owned(), flag: flag.to_owned(), origin: variable_of(flag), values }
                    .words(arg)?,
            );
        } else if let Some(setting) = file.iter().find(|it| it.table == table && it.flag == flag)
            && !(flag == "token-file" && variable(TOKEN_VARIABLE).is_some())
        {
            words.extend(setting.words(arg)?);
        }
    }
    line.splice(end..end, words);
    Ok(line)
}
