//! The heat map's data.

use gpuledger_api::v1;

use crate::support::Sandbox;

#[tokio::test]
async fn one_gpus_outage_shows_among_a_thousand_and_a_band_opens_to_it() {
    let sandbox = Sandbox::new();
    let gpus: String = (0..1000).map(|index| format!("g{index},n{},H100,2026-06-01\n", index / 8)).collect();
    sandbox.write("gpus.csv", format!("gpu,node,model,start\n{gpus}"));
    sandbox.write(
        "contracts.toml",
        "[[contract]]\nid='c'\nstart=2026-06-01\n[[contract.reservation]]\nmodel='H100'\ngpus=10\nrate='2'",
    );
    sandbox.write("allocations.csv", "contract,node,start\nc,n97,2026-06-01T01:00\n");
    sandbox.write("incidents.csv", "gpu,start,end,cause\ng777,2026-06-01T02:10,2026-06-01T02:11,provider\n");
    sandbox.write("samples.csv", "gpu,start,end,utilization\ng777,2026-06-01T03:00,2026-06-01T04:00,40\ng777,2026-06-01T04:00,2026-06-01T05:00,0\n");
    sandbox.ok("import --data ledger .");
    let server = sandbox.serve();
    let map = async |contract: &str, offset: i64, gpu_count: i64| {
        let request = v1::GetHeatMapRequest {
            period: "2026-06".into(),
            contract: contract.into(),
            offset,
            gpu_count,
            ..Default::default()
        };
        server.client().await.get_heat_map(request).await.unwrap().into_inner()
    };
    let down = |map: &v1::GetHeatMapResponse| -> v1::HeatRow {
        let [row] = map.rows.iter().filter(|row| row.down.iter().any(|it| *it > 0)).collect::<Vec<_>>()[..]
        else {
            panic!()
        };
        row.clone()
    };
    let whole = map("", 0, 0).await;
    assert!(whole.rows.len() <= 64 && whole.rows.iter().map(|row| row.gpu_count).sum::<i64>() == 1000);
    assert_eq!((whole.hour_start_times.len(), &whole.unallocated[..2]), (720, &[100, 20][..]));
    let band = down(&whole);
    assert_eq!(band.idle[3..5], [0, 7]);
    assert_eq!((band.first_node.as_str(), band.last_node.as_str()), ("n96", "n97"));
    for row in [down(&map("", band.offset, band.gpu_count).await), down(&map("c", 0, 0).await)] {
        assert_eq!((row.first_gpu.as_str(), row.active_hours.as_str()), ("g777", "0.400000"));
        let hours = [&row.down, &row.unobserved, &row.observed, &row.utilization].map(|it| it[..4].to_vec());
        assert_eq!(hours, [[0, 0, 2, 0], [0, 100, 99, 0], [0, 0, 0, 100], [0, 0, 0, 40]]);
    }
}
