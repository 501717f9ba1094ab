//! What the journal holds beside facts and statements. None of it changes a figure.

use std::collections::BTreeMap;

use gpuledger_api::fields::stamp;
use gpuledger_api::store::{ClockSkew, Restored, StoredToken};
use gpuledger_api::v1;
use gpuledger_core::{Instant, Millis, Rules};
use gpuledger_samples::Tick;

use crate::Position;
use crate::journal::AdminRecord;

/// Numbers that a restore lost, and when the ledger was told of them.
#[derive(Debug)]
pub(crate) struct Loss {
    pub(crate) numbers: v1::LostNumbers,
    pub(crate) position: Position,
    pub(crate) time: Instant,
}

#[derive(Debug, Default)]
pub struct AdminState {
    pub tokens: BTreeMap<String, StoredToken>,
    pub approvals: BTreeMap<i64, v1::Approval>,
    /// The latest for each finding.
    pub acknowledgements: BTreeMap<String, v1::Acknowledgement>,
    /// Each node's, in order of the server's time.
    pub skews: BTreeMap<String, Vec<(Instant, Millis)>>,
    /// The latest.
    pub(crate) restored: Option<Restored>,
    pub(crate) is_held: bool,
    pub(crate) losses: Vec<Loss>,
    /// The position of each upgrade, in order, and the rules that were in force before it.
    pub(crate) upgrades: Vec<(Position, Rules)>,
}

impl AdminState {
    pub(crate) fn apply(&mut self, record: AdminRecord, actor: &str, Tick { position, recorded }: Tick) {
        let (actor, time) = (actor.to_owned(), stamp(recorded));
        match record {
            AdminRecord::Token(StoredToken { token, secret_sha256 }) => {
                let token = token.unwrap_or_default();
                if let Some(known) = self.tokens.get_mut(&token.id).and_then(|it| it.token.as_mut()) {
                    (known.revoked_by, known.revoke_time) = (actor, time);
                } else {
                    let (id, token) =
                        (token.id.clone(), Some(v1::Token { created_by: actor, create_time: time, ..token }));
                    self.tokens.insert(id, StoredToken { token, secret_sha256 });
                }
            }
            AdminRecord::Approval(approval) => match self.approvals.get_mut(&approval.id) {
                Some(known) => {
                    (known.state, known.note, known.decided_by) =
                        (approval.state, approval.note, approval.decided_by);
                    known.decide_time = time;
                }
                None => {
                    _ = self.approvals.insert(
                        approval.id,
                        v1::Approval { proposed_by: actor, propose_time: time, ..approval },
                    )
                }
            },
            AdminRecord::Acknowledgement(given) => {
                self.acknowledgements
                    .insert(given.finding_id.clone(), v1::Acknowledgement { actor, time, ..given });
            }
            AdminRecord::Restored(restored) => (self.restored, self.is_held) = (Some(restored), true),
            AdminRecord::Resumed(numbers) => {
                self.is_held = false;
                self.losses.extend((numbers.last_number > 0).then_some(Loss {
                    numbers,
                    position,
                    time: recorded,
                }));
            }
            AdminRecord::Upgraded(upgraded) => {
                self.upgrades.push((position, Rules::named(&upgraded.earlier_rules_version)))
            }
            AdminRecord::ClockSkew(ClockSkew { node, skew_ms }) => {
                self.skews.entry(node).or_default().push((recorded, skew_ms))
            }
        }
    }
}
