//! Refuses a header under which a table could be misread.

use gpuledger_core::{Invalid, quote};

use super::header::Layout;
use super::kind::{TableKind, is_known_anywhere};

impl Layout {
    /// Refuses a header that could be misread. An extra column is otherwise allowed.
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if self.kind == TableKind::Grafana {
            return Ok(());
        }
        if self.kind == TableKind::Allocations && !self.has_any(&["contract", "account"]) {
            let problem = "this looks like a table of allocations, but that column is missing";
            let remedy = "add it, or name the column that holds it with --map";
            return Err(Invalid::new(problem, remedy).at("contract"));
        }
        self.check_typos()?;
        if self.kind == TableKind::Samples && self.column("void").is_some() {
            let remedy =
                "remove the column; an imported file is withdrawn as a whole, with gpuledger withdraw";
            return Err(Invalid::new("single samples cannot be withdrawn", remedy).at("void"));
        }
        let is_repeated = |known: &&str| self.names.iter().filter(|name| name == known).count() > 1;
        let labelled = (0..self.names.len()).filter(|index| self.label_key(*index).is_some());
        let mut of_labels = labelled.map(|index| self.names[index].as_str());
        if let Some(repeated) = self.kind.known().find(is_repeated).or_else(|| of_labels.find(is_repeated)) {
            return Err(Invalid::new("two columns mean this", "rename or remove one of them").at(repeated));
        }
        if let Some(missing) = self.missing_column() {
            let problem = format!(
                "this looks like {}, but that column is missing from {}",
                self.kind.description(),
                quote(&self.titles.join(","))
            );
            let remedy = "add it, or rename the column that holds it, such as with --map";
            return Err(Invalid::new(problem, remedy).at(missing));
        }
        self.check_incidents_are_meant()
    }

    /// Refuses an extra column whose name is nearly that of a known column which is absent.
    fn check_typos(&self) -> Result<(), Invalid> {
        if self.kind == TableKind::NvidiaSmi {
            return Ok(());
        }
        let absent = self.kind.known().filter(|known| self.column(known).is_none());
        for index in self.extra() {
            let name = self.names[index].as_str();
            let is_typo_of = |known: &&str| {
                known.len() > 2 && strsim::damerau_levenshtein(name, known) <= 1 + known.len() / 8
            };
            if let Some(meant) = absent.clone().find(is_typo_of)
                && !is_known_anywhere(name)
            {
                let problem = format!("{} has no such column", self.kind.description());
                let remedy =
                    format!("rename it to {meant}, or to something less like it if it is another column");
                return Err(Invalid::new(problem, remedy).at(&self.titles[index]));
            }
        }
        Ok(())
    }

    /// The first column that this kind of table needs and the header lacks.
    fn missing_column(&self) -> Option<&'static str> {
        let (required, _) = self.kind.columns();
        if let Some(missing) = required.iter().copied().find(|name| self.column(name).is_none()) {
            return Some(missing);
        }
        if self.kind == TableKind::Gpus && !self.has_any(&["gpu", "gpus"]) {
            return Some("gpu");
        }
        let has_target = self.has_any(&["gpu", "node"])
            || matches!(self.kind, TableKind::Items | TableKind::NvidiaSmi | TableKind::Invoices)
            || (self.kind == TableKind::Incidents && self.has_any(&["contract", "rack", "site"]))
            || (self.kind == TableKind::Allocations && self.has_any(&["gpus"]));
        if has_target { None } else { Some("gpu or node") }
    }

    /// Each of gpuledger's own tables has a GPU or node and a start. So a table with no cause is read as
    /// incidents only if no other column suggests something else.
    fn check_incidents_are_meant(&self) -> Result<(), Invalid> {
        if self.kind != TableKind::Incidents || self.column("cause").is_some() {
            return Ok(());
        }
        let area = self.column("rack").or(self.column("site"));
        let area_beside_hardware = area.filter(|_| self.has_any(&["gpu", "node"]));
        let Some(index) = self.extra().next().or(area_beside_hardware) else { return Ok(()) };
        let problem = "with this column and no cause, it is not clear what the table holds";
        let remedy = "add a cause column for incidents; or name the contract, model or utilization column for allocations, GPUs or samples";
        Err(Invalid::new(problem, remedy).at(&self.titles[index]))
    }
}
