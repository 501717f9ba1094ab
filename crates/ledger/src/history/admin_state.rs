//! What the journal holds beside facts and statements. None of it changes a figure.

use std::collections::BTreeMap;

use gpuledger_api::fields::stamp;
use gpuledger_api::store::{ClockSetBack, ClockSkew, Delivered, Restored, StoredToken};
use gpuledger_api::v1;
use gpuledger_core::{Instant, Millis, Rules, Span};
use gpuledger_samples::{FastStretch, Position, Tick};

use super::disputes::Disputes;
use super::event_index::EventIndex;
use super::lowerings::RecentLowerings;
use super::sessions::Sessions;
use crate::journal::AdminRecord;

/// Statement numbers that a restore lost, and when the ledger was told of them.
#[derive(Debug)]
pub(crate) struct Loss {
    pub(crate) numbers: v1::LostNumbers,
    pub(crate) position: Position,
    pub(crate) time: Instant,
}

#[derive(Debug)]
pub(crate) struct Upgrade {
    pub(crate) position: Position,
    /// The rules that were in force before it.
    pub(crate) earlier_rules: Rules,
    pub(crate) format_version: u32,
}

/// What the journal's [`AdminRecord`]s add up to.
#[derive(Debug, Default)]
pub struct AdminState {
    pub tokens: BTreeMap<String, StoredToken>,
    pub approvals: BTreeMap<i64, v1::Approval>,
    /// Each proposal and each decision, in order: its position, the approval's id, and the state that it gave.
    pub approval_steps: Vec<(Position, i64, v1::ApprovalState)>,
    pub lowerings: RecentLowerings,
    pub events: EventIndex,
    pub disputes: Disputes,
    pub sessions: Sessions,
    /// The latest acknowledgement of each finding.
    pub acknowledgements: BTreeMap<String, v1::Acknowledgement>,
    /// Each node's clock skews, in order of the server's time.
    pub skews: BTreeMap<String, Vec<(Instant, Millis)>>,
    /// The latest restore, if there was one.
    pub(crate) restored: Option<Restored>,
    /// Whether the ledger was restored and has not been resumed since.
    pub(crate) is_held: bool,
    pub(crate) losses: Vec<Loss>,
    /// In order of position.
    pub(crate) upgrades: Vec<Upgrade>,
    pub(crate) fast_stretches: Vec<FastStretch>,
    /// The position at which someone last said that the clock is right.
    pub(crate) clock_confirmed: Position,
}

impl AdminState {
    pub(super) fn apply(&mut self, record: AdminRecord, actor: &str, tick: Tick, entry: u64) {
        let Tick { position, recorded } = tick;
        let actor = actor.to_owned();
        let time = stamp(recorded);
        match record {
            AdminRecord::Token(StoredToken { token, secret_sha256 }) => {
                let token = token.unwrap_or_default();
                if let Some(known) = self.tokens.get_mut(&token.id).and_then(|stored| stored.token.as_mut()) {
                    known.revoked_by = actor;
                    known.revoke_time = time;
                } else {
                    let id = token.id.clone();
                    let token = Some(v1::Token { created_by: actor, create_time: time, ..token });
                    self.tokens.insert(id, StoredToken { token, secret_sha256 });
                }
            }
            AdminRecord::Approval(approval) => {
                self.approval_steps.push((position, approval.id, approval.state()));
                if approval.state() == v1::ApprovalState::Approved {
                    self.lowerings.forget(&approval.lowerings);
                }
                if let Some(known) = self.approvals.get_mut(&approval.id) {
                    known.state = approval.state;
                    known.note = approval.note;
                    known.descriptions = approval.descriptions;
                    known.effects = approval.effects;
                    known.lowerings = approval.lowerings;
                    known.decided_by = approval.decided_by;
                    known.decide_time = time;
                    self.disputes.follow(known, tick);
                } else {
                    let proposal = v1::Approval { proposed_by: actor, propose_time: time, ..approval };
                    self.disputes.follow(&proposal, tick);
                    self.approvals.insert(proposal.id, proposal);
                }
            }
            AdminRecord::Acknowledgement(given) => {
                let finding_id = given.finding_id.clone();
                self.acknowledgements.insert(finding_id, v1::Acknowledgement { actor, time, ..given });
            }
            AdminRecord::Restored(restored) => {
                self.restored = Some(restored);
                self.is_held = true;
                // The backup may be from before a sign-out, or before a link was used.
                self.sessions = Sessions::default();
                self.events.pass_lost_numbers(recorded);
            }
            AdminRecord::Resumed(numbers) => {
                self.is_held = false;
                if numbers.last_number > 0 {
                    self.losses.push(Loss { numbers, position, time: recorded });
                }
            }
            AdminRecord::Upgraded(upgraded) => {
                let earlier_rules = Rules::named(&upgraded.earlier_rules_version);
                // The upgrade to format 2 did not name its format.
                let format_version = upgraded.format_version.max(2);
                // Events came with format 4, and so with version 4 of the rules.
                if earlier_rules < Rules::V4 {
                    self.events.begin_after(tick);
                }
                self.upgrades.push(Upgrade { position, earlier_rules, format_version });
            }
            AdminRecord::ClockSetBack(ClockSetBack { first_position, earlier_time_ms }) => {
                let real = Span::new(Instant::EPOCH + earlier_time_ms, recorded);
                self.fast_stretches.push(FastStretch { positions: first_position..position, real });
            }
            AdminRecord::Watch(watch) => self.events.apply(watch, entry),
            AdminRecord::Delivered(Delivered { endpoint, number }) => {
                self.events.delivered.insert(endpoint, number);
            }
            AdminRecord::Lowerings(given) => self.lowerings.add(&given.lowerings, recorded),
            AdminRecord::Dispute(dispute) => self.disputes.apply(dispute, actor, tick),
            AdminRecord::Session(session) => self.sessions.apply(session, recorded),
            AdminRecord::ClockConfirmed => self.clock_confirmed = position,
            AdminRecord::ClockSkew(ClockSkew { node, skew_ms }) => {
                self.skews.entry(node).or_default().push((recorded, skew_ms));
            }
        }
    }
}
