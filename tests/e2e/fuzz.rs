//! Seeded mutations of an input file of each kind.

use std::ops::ControlFlow;

use gpuledger_import::{Item, Options, expand, read};
use gpuledger_testkit::fuzz::each_mutation;

use crate::resaved::{gzipped, starter, workbook};

const TEXTS: [&str; 8] = [
    "# TYPE DCGM_X\nDCGM_FI_PROF_GR_ENGINE_ACTIVE{UUID=\"G\",GPU_I_ID=\"1\",GPU_I_PROFILE=\"3g.20gb\",namespace=\"n\",pod=\"p\\\"\"} 0.5\nDCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{UUID=\"G\"} 1e9 1780275600000\nDCGM_FI_DEV_XID_ERRORS{UUID=\"G\"} 79\n",
    "JobID|Account|State|Start|End|NodeList|AllocTRES|JobName\n1|a|COMPLETED|2026-06-01T00:00:00|2026-06-01T01:00:00|n[08-09,3],m|gres/gpu:1g.5gb=6,gres/gpu=6|x\n",
    "#Date Time gpu sm fb\n 20260601 01:00:00 0 80 5\n 20260601 01:00:01 0 - 5\n",
    "Time,n GPU 0,GPU-12345678,\"{gpu=\"\"1\"\"}\"\n2026-06-01 01:00:00,80%,1,\n2026-06-01 01:01:00,2,3,4\n",
    r#"{"status":"success","data":{"result":[{"metric":{"UUID":"G"},"values":[[1780275600,"80"],[1780275630.5,"NaN"]]}]}}"#,
    r#"{"contract":[{"id":"cé","end":null,"start":"2026-06-01","accounts":["a"],"reservation":[{"model":"H","gpus":2,"rate":2.5}]}]}"#,
    r#"[{"account":"a","node":"n","gpus":2,"start":"13/06/2026 1:00 PM","end":46200.5}]"#,
    "timestamp, index, utilization.gpu [%]\n2026/06/01 01:00:00.000, 0, 50 %\n2026/06/01 01:00:01.000, 0, [N/A]\n",
];

#[test]
fn no_mutation_panics_or_gives_a_sample_that_runs_backwards() {
    let sandbox = starter();
    let natives =
        ["contracts.toml", "allocations.csv", "samples.csv"].map(|name| sandbox.read(name).into_bytes());
    let originals = TEXTS
        .map(|text| text.as_bytes().to_vec())
        .into_iter()
        .chain(natives)
        .chain([workbook(&sandbox), gzipped(TEXTS[1].as_bytes())]);
    let start = Some(gpuledger_import::parse_time("2026-06-01", &Default::default()).unwrap());
    let options = Options { start, interval: Some(30_000), reads_pods: true, ..Options::default() };
    let is_read = |bytes: &[u8]| {
        sandbox.write("input", bytes);
        let mut sink = |item: Item| {
            assert!(
                !matches!(&item, Item::Series(it) if it.samples.iter().any(|sample| sample.span.is_empty()))
            );
            ControlFlow::Continue(())
        };
        read(&expand(&[sandbox.path("input")]).unwrap()[0], &options, &mut sink)
    };
    for original in originals {
        is_read(&original).unwrap();
        each_mutation(&original, |bytes| _ = is_read(bytes));
    }
}
