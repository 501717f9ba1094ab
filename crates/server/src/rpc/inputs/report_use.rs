//! Starts, stops and items as they happen.

use gpuledger_api::clock;
use gpuledger_api::fields::{Checked, optional, optional_instant, parsed};
use gpuledger_api::v1::{self, Role};
use gpuledger_core::Invalid;
use gpuledger_core::reports::{Problem, ProblemKind, Report};
use gpuledger_core::running::Running;
use gpuledger_ledger::{Ledger, Written};

use crate::access::{Caller, REPORTERS, set_actor};
use crate::failure::Answer;
use crate::lookup::snapshot;
use crate::rpc::call::{Call, Rpc, Unary};

/// The most messages in a request, and the most problems in an answer.
const COUNT_MAX: usize = 10_000;
/// An id that cannot be read is cut to this many characters, so that the answer stays small.
const ID_LENGTH_MAX: usize = 100;

impl Rpc for v1::ReportUseRequest {
    const ROLES: &[Role] = REPORTERS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::ReportUseRequest {
    type Response = v1::ReportUseResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        if self.allocations.len() + self.items.len() > COUNT_MAX {
            let problem = format!("it has more than {COUNT_MAX} messages");
            return Err(Invalid::new(problem, "split it").at("request").into());
        }
        let running = self.running.map(read_running).transpose().map_err(|invalid| invalid.at("running"))?;

        let mut reports = Vec::new();
        let mut problems = Vec::new();
        let allocations =
            self.allocations.into_iter().map(|message| (message.id.clone(), read_allocation(message)));
        let items =
            self.items.into_iter().map(|message| (message.id.clone(), message.try_into().map(Report::Item)));
        for (id, report) in allocations.chain(items) {
            match report {
                Ok(report) => reports.push(report),
                Err(invalid) => problems.push(Problem {
                    id: id.chars().take(ID_LENGTH_MAX).collect(),
                    kind: ProblemKind::Invalid,
                    message: invalid.to_string(),
                }),
            }
        }

        let Written { position, problems: found, .. } =
            shared.approvals.report(ledger, reports, &self.actor)?;
        problems.extend(found);
        if let Some(running) = running {
            problems.extend(running.differences(&snapshot(ledger, None)?.book));
        }

        let unlisted_problem_count = problems.len().saturating_sub(COUNT_MAX) as i64;
        let problems = problems.into_iter().take(COUNT_MAX).map(problem_message).collect();
        Ok(v1::ReportUseResponse { problems, unlisted_problem_count, position })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

fn read_allocation(message: v1::Allocation) -> Checked<Report> {
    // The ledger cuts a scheduler's rows up by their account and job, after which an id is no longer one row's.
    for (field, value) in [("account", &message.account), ("job", &message.job)] {
        if !value.is_empty() {
            return Err(
                Invalid::new("it is for a scheduler's files", "leave it out, or use WriteFacts").at(field)
            );
        }
    }
    message.try_into().map(Report::Allocation)
}

fn read_running(message: v1::Running) -> Checked<Running> {
    Ok(Running {
        ids: message.ids.iter().map(|id| parsed("ids", id)).collect::<Checked<_>>()?,
        time: optional_instant("time", message.time)?.unwrap_or_else(clock::now),
        contract: optional("contract", &message.contract)?,
        node: optional("node", &message.node)?,
    })
}

fn problem_message(Problem { id, kind, message }: Problem) -> v1::UseProblem {
    v1::UseProblem { id, kind: kind.to_string(), message, refused: kind.is_refusal() }
}
