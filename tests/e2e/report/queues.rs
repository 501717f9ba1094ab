//! Queues beside occupancy.

use super::{assert_figures, import};
use crate::support::Sandbox;

#[test]
fn a_large_job_waits_while_gpus_stand_free() {
    let sandbox = Sandbox::new();
    let gpus = (0..4).map(|index| format!("g{index},n0,H100,2026-06-01\n"));
    import(&sandbox, "gpus.csv", &format!("gpu,node,model,start\n{}", String::from_iter(gpus)));
    import(
        &sandbox,
        "contracts.toml",
        "[[contract]]\nid = \"acme\"\ncustomer = \"Acme\"\nstart = 2026-06-01\n",
    );
    let jobs = "id,contract,node,gpus,requested,start,end
        small,acme,n0,1,,2026-06-02T00:00,2026-06-02T08:00
        large,acme,n0,4,2026-06-02T00:00,2026-06-02T10:00,2026-06-02T12:00\n";
    import(&sandbox, "jobs.csv", jobs);

    let report = sandbox.json("report --data ledger --period 2026-06");
    let queues = report["queues"]["queues"].as_array().unwrap();
    assert_eq!((queues.len(), &queues[0]["model"], &queues[0]["job_gpus"]), (1, &"H100".into(), &"4".into()));
    assert_figures(
        &report,
        "queues/queues/0/waited 40            # 4 GPUs for 10 hours
         queues/queues/0/waited_with_room 8   # all 4 were free for the last 2
         queues/queues/0/free 32              # 3 for 8 hours, and 4 for 2
         queues/queues/0/mean_free 32 10 3.2",
    );
}

#[test]
fn gpus_that_a_count_holds_on_no_node_are_not_free() {
    let sandbox = Sandbox::new();
    import(&sandbox, "gpus.csv", "gpu,node,model,start\ng0,n0,H100,2026-06-01\ng1,n0,H100,2026-06-01\n");
    import(
        &sandbox,
        "contracts.toml",
        "[[contract]]\nid = \"acme\"\ncustomer = \"Acme\"\nstart = 2026-06-01\n",
    );
    let jobs = "id,contract,model,gpus,requested,start,end,kind
        first,acme,H100,2,,2026-06-02T00:00,2026-06-02T08:00,use
        second,acme,H100,1,2026-06-02T00:00,2026-06-02T09:00,2026-06-02T12:00,use\n";
    import(&sandbox, "jobs.csv", jobs);

    assert_figures(
        &sandbox.json("report --data ledger --period 2026-06"),
        "queues/queues/0/waited 9
         queues/queues/0/waited_with_room 1
         queues/queues/0/free 2",
    );
}
