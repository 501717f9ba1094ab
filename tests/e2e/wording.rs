//! A customer's statement is in the customer's words.

use crate::deals::{import, ledger_with};
use crate::support::{Sandbox, assert_says};

fn customers_copy(sandbox: &Sandbox, period: &str, format: &str) -> String {
    sandbox.ok(&format!("statement --data ledger --period {period} --audience customer --format {format}"))
}

#[test]
fn an_on_demand_bill_leaves_out_what_does_not_apply_and_prints_its_references() {
    let sandbox = ledger_with(
        r#"external_id = "cus_81"
        purchase_order = "PO-4471"
        legal_name = "Acme <Holdings> B.V."
        address = "1 Main Street\nDallas"
        [provider]
        name = "Example Cloud""#,
    );
    import(&sandbox, "use.csv", "contract,gpu,start,end\nacme,g0,2026-06-01,2026-06-02\n");
    import(&sandbox, "samples.csv", "gpu,start,end,utilization\ng0,2026-06-01,2026-06-02,50\n");
    sandbox.ok("close --data ledger --period 2026-06");

    for format in ["text", "html"] {
        let copy = customers_copy(&sandbox, "2026-06", format);
        assert_says(&copy, &["cus_81", "PO-4471", "1 Main Street, Dallas", "Example Cloud"]);
        let words = copy.rsplit("</style>").next().unwrap().to_lowercase();
        for internal in [
            " reserv",
            ">reserv",
            " overage",
            "position",
            "on_demand",
            "allocations/",
            "netting",
            "<holdings",
        ] {
            let is_allowed = format == "text" && internal == "<holdings";
            assert!(is_allowed || !words.contains(internal), "{internal} is in: {copy}");
        }
    }
}

#[test]
fn every_incident_is_listed_in_the_contracts_zone_with_what_it_came_to() {
    let sandbox = ledger_with(
        r#"time_zone = "Asia/Tokyo"
        sla = { unit = "gpu", multiplier = "1", minimum_outage = "10m" }"#,
    );
    import(&sandbox, "use.csv", "contract,gpu,start,end\nacme,g0,2026-06-01,\nacme,g1,2026-06-01,\n");
    let incidents = "id,node,start,end,cause
        own,n0,2026-06-02T00:00Z,2026-06-02T01:00Z,customer
        blip,n0,2026-06-03T00:00Z,2026-06-03T00:05Z,provider
        open,n1,2026-06-30T00:00Z,,provider\n";
    import(&sandbox, "incidents.csv", incidents);
    sandbox.ok("close --data ledger --period 2026-06");
    import(
        &sandbox,
        "late.csv",
        "id,node,start,end,cause\nlate,n0,2026-06-04T00:00Z,2026-06-04T02:00Z,provider\n",
    );

    for format in ["text", "html"] {
        let said = [
            "2026-06-02 09:00",
            "Incident own. It earned no credit: the SLA does not count what the customer caused.",
            "Incident blip. It earned no credit: it was shorter than",
            "Incident open. It is still going on. It counts toward the credit",
        ];
        assert_says(&customers_copy(&sandbox, "2026-06", format), &said);
        let said = ["Incident late. It is behind the correction of 2026-06. It counts toward the credit"];
        assert_says(&customers_copy(&sandbox, "2026-07", format), &said);
    }
}

#[test]
fn units_that_were_down_alike_share_a_row() {
    let sandbox = ledger_with(r#"sla = { unit = "gpu", multiplier = "1" }"#);
    import(&sandbox, "use.csv", "contract,gpu,start,end\nacme,g0,2026-06-01,\nacme,g1,2026-06-01,\n");
    import(
        &sandbox,
        "incidents.csv",
        "id,site,start,end,cause\npower,dallas,2026-06-02,2026-06-03,provider\n",
    );
    assert_says(&customers_copy(&sandbox, "2026-06", "text"), &["2 alike", "144.00", "They are g0"]);
}
