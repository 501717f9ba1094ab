//! What is large waits for a second person.

use serde_json::Value;

use crate::desk::Desk;
use crate::support::assert_says;

impl Desk {
    fn concede(&self, id: &str, value: &str) -> &'static str {
        let text = format!(
            "[[concession]]\ncontract='borealis'\nid='{id}'\nperiod='2026-06'\n{value}\nreason='r'\n"
        );
        self.sandbox.write("concession.toml", text);
        "import concession.toml"
    }
}

#[test]
fn a_large_concession_waits_even_in_parts_and_across_a_restart() {
    let mut desk = Desk::new();
    desk.ok("operator", desk.concede("first", "amount='1000'"));
    for _ in 0..2 {
        assert_says(
            &desk.waits("operator", desk.concede("second", "amount='0.01'")),
            &["1000.01 USD", "--approve 1"],
        );
    }
    assert_eq!(desk.statement("borealis")["money"]["due"], "12824.00");
    desk.server.kill();
    desk.server = Desk::serve(&desk.sandbox);
    assert_says(&desk.ok("auditor", "approvals"), &["1: pending", "by operator", "0.01"]);
    assert_says(&desk.refusal("operator", "approvals --approve 1 --actor admin"), &["second person"]);
    desk.ok("admin", "approvals --approve 1 --note fine");
    assert_eq!(desk.statement("borealis")["money"]["due"], "12823.99");
    desk.ok("operator", "import concession.toml");
    assert_says(&desk.refusal("admin", "approvals --reject 1"), &["already decided"]);
    assert_says(&desk.waits("billing", desk.concede("third", "percent='50'")), &["no final value"]);
    desk.ok("billing", "close --period 2026-06");
    assert_says(&desk.waits("billing", "import concession.toml"), &["7912.01 USD"]);
    desk.ok("operator", "approvals --reject 2");
    assert_eq!(desk.statement("borealis")["money"]["due"], "12823.99");
    assert_says(&desk.ok("auditor", "approvals --all"), &["1: approved", "by admin. fine", "2: rejected"]);
}

#[test]
fn a_withdrawal_waits_if_it_is_worth_enough() {
    let desk = Desk::new();
    desk.ok("billing", "withdraw allocations/acme-eval");
    desk.waits("billing", "withdraw contracts/borealis");
    desk.sandbox.write("job.csv", "id,contract,node,start,end\nbig,borealis,node-1,2026-07-01,2026-07-31\nbig2,borealis,node-2,2026-07-01,2026-07-31\n");
    desk.ok("billing", "import job.csv");
    assert_says(&desk.ok("billing", "withdraw allocations/big allocations/big2 --dry-run"), &["would wait"]);
    assert_says(&desk.waits("billing", "withdraw allocations/big allocations/big2"), &["worth to borealis"]);
    desk.ok("operator", "approvals --approve 2");
    let history = desk.sandbox.json(&desk.line("auditor", "history allocations/big"));
    assert!(history["versions"][1]["actor"] == "billing" && history["versions"][1]["change"]["void"] == true);
}

#[test]
fn a_waiver_waits_and_covers_only_the_findings_that_were_proposed() {
    let desk = Desk::new();
    let import = |row: &str| {
        desk.sandbox.write("row.csv", format!("id,contract,gpu,start,end\n{row},2026-06-02,2026-06-03\n"));
        desk.ok("billing", "import row.csv");
    };
    import("lost,borealis,no-such-gpu");
    desk.waits("operator", "close --period 2026-06 --contract borealis --waive typo");
    import("double,borealis,node-1-gpu-0");
    assert_says(&desk.refusal("admin", "approvals --approve 1"), &["now blocked by oversubscribed_gpu"]);
    assert_eq!(desk.statement("borealis")["number"], Value::Null);
    desk.ok("billing", "withdraw allocations/double");
    desk.ok("admin", "approvals --approve 1");
    let statement = desk.statement("borealis");
    assert!(statement["number"] == "1" && statement["waiver"]["actor"] == "operator", "{statement}");
}

#[test]
fn a_waiver_of_unpriced_use_waits_however_small_the_statement() {
    let desk = Desk::new();
    desk.sandbox.write("euro.toml", "[[contract]]\nid='euro'\ncurrency='EUR'\nstart=2026-06-01\n");
    desk.sandbox.write("euro.csv", "contract,gpu,start,end\neuro,node-3-gpu-0,2026-05-20,2026-06-01T01:00\n");
    desk.ok("billing", "import euro.toml euro.csv");
    assert_says(
        &desk.waits("operator", "close --period 2026-06 --contract euro --waive x"),
        &["unpriced_use"],
    );
}
