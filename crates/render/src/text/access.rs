//! Tokens, and writes that wait for approval.

use gpuledger_api::v1;

use crate::page::{Page, Row, counted, local_time, some_of};

const NAMES_MAX: usize = 10;

pub fn tokens(tokens: &[v1::Token]) -> String {
    let mut page = Page::default();
    if tokens.is_empty() {
        page.paragraph(0, "There are no tokens.");
    } else {
        page.table(
            "llll",
            Row::from_iter(["Id", "Name", "Role", "Expires, UTC"]),
            tokens.iter().map(token_row),
        );
    }
    page.into_text()
}

fn token_row(token: &v1::Token) -> Row {
    let role = token.role().as_str_name().trim_start_matches("ROLE_").to_lowercase();
    let mut row =
        Row::from_iter([token.id.clone(), token.name.clone(), role, local_time(token.expire_time, "UTC")]);
    if !token.node.is_empty() || !token.contracts.is_empty() {
        row.notes.push(format!("For {}{}.", token.node, some_of(&token.contracts, NAMES_MAX)));
    }
    if token.revoke_time.is_some() {
        row.notes.push(format!("REVOKED {} by {}.", local_time(token.revoke_time, "UTC"), token.revoked_by));
    }
    row
}

pub fn approvals(approvals: &[v1::Approval]) -> String {
    let mut page = Page::default();
    if approvals.is_empty() {
        page.paragraph(0, "Nothing waits for approval.");
    }
    for (index, approval) in approvals.iter().enumerate() {
        if index > 0 {
            page.gap();
        }
        describe(&mut page, approval);
    }
    page.into_text()
}

fn describe(page: &mut Page, approval: &v1::Approval) {
    let state = approval.state().as_str_name().trim_start_matches("APPROVAL_STATE_").to_lowercase();
    let time = local_time(approval.propose_time, "UTC");
    page.paragraph(0, &format!("{}: {state}. Proposed {time} UTC by {}.", approval.id, approval.proposed_by));
    for reason in &approval.reasons {
        page.paragraph(2, &format!("Because {reason}."));
    }
    if let Some(waiver) = &approval.waiver {
        page.paragraph(2, &format!("Waives {}: {}", waiver.finding_kinds.join(", "), waiver.reason));
    }
    for sentence in approval.descriptions.iter().chain(&approval.effects) {
        page.paragraph(2, sentence);
    }
    if !approval.changes.is_empty() {
        page.paragraph(
            2,
            &format!("{}, all carried out if it is approved:", counted(approval.changes.len(), "change")),
        );
    }

    // The changes are shown in full, since the second person answers for every one.
    for change in &approval.changes {
        let content = gpuledger_api::json::to_json(change)
            .map_or_else(|error| error.to_string(), |json| json["fact"].to_string());
        let what = if change.void { "withdraw".to_owned() } else { content };
        page.paragraph(4, format!("{}: {what} {}", change.name, change.reason).trim_end());
    }
    if approval.decide_time.is_some() {
        let time = local_time(approval.decide_time, "UTC");
        page.paragraph(
            2,
            format!("Decided {time} UTC by {}. {}", approval.decided_by, approval.note).trim_end(),
        );
    }
}
