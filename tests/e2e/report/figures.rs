//! The owner's and the lender's figures, each against a worked case.

use serde_json::json;

use super::{assert_figures, import};
use crate::support::{Sandbox, assert_says};

const JUNE: &str = "report --data ledger --period 2026-06";

/// June has 720 hours, so ten GPUs have 7,200. Gross is 7,200 reserved + 4,320 on demand + 720 spot.
const CONTRACTS: &str = "
price = [{ model = 'H100', rate = 3 }, { model = 'H100', rate = 1, kind = 'spot' }]
[[contract]]
id = 'a'
start = 2026-06-01
end = 2026-08-01
support_cost = 0.10
cancellation_notice = '10d'
reservation = [{ model = 'H100', gpus = 5, rate = 2 }]
concession = [{ id = 'x', period = '2026-06', amount = 720 }]
[[contract]]
id = 'b'
start = 2026-06-01
credit = [{ id = 'x', amount = 320 }]
[[contract]]
id = 'c'
start = 2026-06-01
";

const ECONOMICS: &str = "
power = [{ tariff = 0.10, pue = 1.25, megawatts = 0.01 }]
cost = [
  { id = 'f', kind = 'facility', amount = 100, per = 'gpu_month' },
  { id = 's', kind = 'support', amount = 0 },
  { id = 'n', kind = 'network', amount = 200 },
  { id = 'p', kind = 'platform', amount = 0.05, per = 'billable_hour' },
]
demand = [{ id = 'd', contract = 'a', model = 'H100', gpus = 12, start = 2026-06-01, end = 2026-07-02 }]
[[asset]]
id = 'first'
model = 'H100'
cost = 300000
start = 2026-04-21
life_months = 60
warranty_end = 2027-07-01
cost_of_capital = 12
underwritten_utilization = 64
underwritten_rate = 2.5
economic_utilization = 70
[[debt]]
id = 'loan'
principal = 120000
interest = 12
first_period = '2026-06'
months = 24
advance_rate = 50
backlog_advance_rate = 25
";

/// Seven GPUs are held, half busy, at 500 W. Three are not, at 100 W. The first two are in the west.
fn ledger() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows = |head: &str, count: usize, row: &dyn Fn(usize) -> String| {
        format!("{head}\n{}", (0..count).map(|it| format!("g{it},{}\n", row(it))).collect::<String>())
    };
    sandbox.write("in/contracts.toml", CONTRACTS);
    sandbox.write(
        "in/gpus.csv",
        rows("gpu,node,model,start,installed,site", 10, &|it| {
            format!("n{it},H100,2026-05-01,2026-04-21,{}", if it < 2 { "west" } else { "east" })
        }),
    );
    let holders = [
        "a,use,training",
        "a,use,training/llama",
        "a,use,Training",
        "a,use,training",
        "b,use,inference",
        "b,use,inference",
        "c,spot,trainers",
    ];
    sandbox.write(
        "in/allocations.csv",
        rows("gpu,contract,kind,workload,start,end", 7, &|it| {
            format!("{},2026-06-01,2026-07-01", holders[it])
        }),
    );
    sandbox.write(
        "in/samples.csv",
        rows("gpu,start,end,utilization,energy_joules", 10, &|it| {
            format!("2026-06-01,2026-07-01,{}", if it < 7 { "50,1296000000" } else { "0,259200000" })
        }),
    );
    sandbox.ok("import in --data ledger");
    sandbox
}

#[test]
fn every_figure_for_owners_and_lenders_is_what_a_hand_works_out() {
    let sandbox = ledger();
    import(&sandbox, "economics.toml", ECONOMICS);
    let report = sandbox.json(JUNE);
    assert_figures(
        &report,
        "
        stages/0/measure 8640 7200 1.2
        stages/0/coverage 1 3 0.333333
        stages/1/measure 5760 7200 0.8
        stages/1/conversion 5760 8640 0.666667
        stages/2/measure 5760 7200 0.8
        stages/3/measure 5040 7200 0.7
        stages/3/conversion 5040 5760 0.875
        stages/4/measure 2520 7200 0.35
        stages/4/conversion 2520 5040 0.5
        stages/5/measure 11200 7200 1.555556
        stages/5/conversion 11200 2520 4.444444
        generations/0/billable 5760 7200 0.8
        generations/0/reserved 3600 7200 0.5
        generations/0/technical 2520 7200 0.35
        generations/0/effective 12240 21600 0.566667
        generations/2/billable 0.752941            # 0.8 x (1 - 720 / 12,240)
        generations/2/effective 11520 21600 0.533333
        generations/3/reserved 0.486928            # 0.5 x (1 - 320 / 12,240)
        generations/9/effective 11200 21600 0.518519
        concentration/top_customer 6480 11200 0.578571
        concentration/top_five 11200 11200 1
        mix/committed 7200 12240 0.588235
        mix/on_demand 4320 12240 0.352941
        mix/spot 720 12240 0.058824
        mix/training 2880 5040 0.571429
        mix/inference 1440 5040 0.285714
        mix/unlabelled 720 5040 0.142857
        backlog/total 7440                         # 5 x 744 h x 2
        backlog/cancellable 5040                   # all but ten days
        backlog/remaining_tenor 31
        backlog/open_pipeline 288
        costs/power 342                            # (7 x 360 + 3 x 72) kWh x 1.25 x 0.10
        costs/facility 1000
        costs/network 200
        costs/support 360
        costs/platform 288
        costs/financing 1200
        margins/after_power 10858 11200 0.969464
        margins/after_facility 9858 11200 0.880179
        margins/after_network 9658 11200 0.862321
        margins/after_support 9298 11200 0.830179
        margins/after_platform 9010 11200 0.804464
        margins/after_financing 7810 11200 0.697321
        costs/levels/3/revenue 5600                # at 40%, half of the actual
        costs/levels/3/power 216                   # 90 of it is drawn at rest
        costs/levels/3/other_operating 1524
        costs/levels/3/margin 2660
        costs/levels/3/cost_per_billed_hour 2940 2880 1.020833
        costs/levels/7/margin 7810
        clearing/gross_profit_per_available_hour 9010 7200 1.251389
        clearing/revenue_per_megawatt 13626666.666667   # 11,200 / 0.01 x 365 / 30
        clearing/gross_profit_per_megawatt 10962166.666667
        clearing/annualized_installed_cost 60000
        clearing/cover_of_annualized_cost 9010 4931.51 1.827027
        clearing/yield_on_cost 9010 24657.53 0.365406
        clearing/yield_after_depreciation 4078.49 24657.53 0.165405
        clearing/cost_of_capital 2958.90 24657.53 0.120000
        clearing/spread_over_cost_of_capital 1119.59 24657.53 0.045406
        ramp/installation_to_service 100 10 10
        ramp/assets/0/days_to_reach_it 41          # 21 April to 1 June
        debt/debt_service 5648.82                  # the level payment on 120,000 over 24 months at 1%
        debt/outstanding 115551.18
        debt/debt_service_coverage 9010 5648.82 1.595023
        debt/payback 300000 9135.14 32.840219
        debt/break_even_utilization 6938.82 12875 0.538937    # 1,290 is fixed; (11,200 - 900) / 0.8
        debt/break_even_on_capital 9180.41 12875 0.713042
        debt/utilization_against_underwritten 0.8 0.64 1.25
        debt/rate_against_underwritten 0.777778
        debt/book_value 288328.77                  # 42,096 of 43,800 hours are left
        debt/borrowing_base 144764.38              # half of that, and a quarter of 2,400
        debt/headroom 29213.20
        debt/useful_life_left 57.665753
        debt/warranty_left 12
        stress/cases/23/revenue 7560               # 90%, 60% of the rate
        stress/cases/23/gross_profit 5070.75       # less 1.5 x 373.50 and 1,929
        stress/cases/23/debt_service_coverage 0.897665
    ",
    );
    assert!(
        report["stages"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["independent"] == false && it["scope"] == "the whole fleet")
    );
    // Half of a's use is in the west, and a fifth of the GPUs.
    assert_figures(
        &sandbox.json(&format!("{JUNE} --site west")),
        "
        stages/5/measure 3240 1440 2.25
        costs/power 90
        costs/network 40
        backlog/total 3720
        debt/debt_service 1129.76
    ",
    );
    assert_figures(
        &sandbox.json(&format!("{JUNE} --contract b")),
        "
        stages/5/measure 4000 1440 2.777778
        costs/facility 200
        generations/9/effective 4000 4320 0.925926
    ",
    );
    assert_figures(
        &sandbox.json("report --data ledger --period 2026-06..2026-07"),
        "
        trend/1/net 7440
        trend/1/billable 3720 7440 0.5
        costs/financing 2355.51
        debt/outstanding 111057.87
    ",
    );

    import(&sandbox, "dearer.toml", "power = [{ tariff = 0.20, pue = 1.25, start = 2026-06-16 }]\n");
    import(&sandbox, "outage.csv", "gpu,start,end\ng0,2026-06-01,2026-06-02\n");
    import(&sandbox, "late.csv", "contract,model,gpus,start,end\na,H100,1,2026-06-01,2026-06-03\n");
    assert_figures(
        &sandbox.json(JUNE),
        "
        costs/power 511.50                         # 171 + 342, less a day of g0
        stages/2/conversion 5688 5760 0.9875
        stages/3/conversion 5016 5688 0.881857
    ",
    );
}

#[test]
fn a_figure_without_its_input_names_it_and_has_no_value() {
    let sandbox = ledger();
    let assert_lacks = |pointer: &str, input: &str| {
        let figure = sandbox.json(JUNE).pointer(pointer).unwrap().clone();
        assert!(
            figure["value"].is_null() && figure["not_measured"].as_str().unwrap().contains(input),
            "{pointer}: {figure}"
        );
    };
    for (pointer, input) in [
        ("/stages/0/measure", "[[demand]]"),
        ("/margins/after_financing", "[[power]]"),
        ("/costs/network", "network"),
        ("/costs/support", "support"),
        ("/clearing/revenue_per_megawatt", "megawatts"),
        ("/debt/payback", "[[asset]] for H100"),
        ("/debt/debt_service", "[[debt]]"),
        ("/buyers/0/cost_per_job", "[[output]]"),
    ] {
        assert_lacks(pointer, input);
    }
    assert_says(
        &sandbox.ok(JUNE),
        &["not measured", "Not measured without a [[power]] tariff for H100 at east in 2026-06."],
    );
    import(
        &sandbox,
        "economics.toml",
        &ECONOMICS
            .replace("amount = 200", "amount = 200, currency = 'EUR'")
            .replace("per = 'gpu_month'", "site = 'west'"),
    );
    assert_lacks("/costs/network", "exchange rate");
    assert_lacks("/costs/facility", "H100 at east");
    import(&sandbox, "gpus.csv", "gpu,node,model,start\nsilent,n,H100,2026-05-01\n");
    assert_eq!(sandbox.json(JUNE)["margins"]["after_power"]["bound"], "upper");
    sandbox.write("slip.toml", ECONOMICS.replace("advance_rate = 50", "advance_rate = 0.5"));
    assert_says(&sandbox.refusal("import slip.toml --data ledger"), &["slip.toml:27", "in percent"]);
}

#[test]
fn the_stress_grid_backlog_and_concentration_meet_their_examples() {
    let sandbox = Sandbox::new();
    import(&sandbox, "gpus.csv", "gpu,node,model,start\ng,n,H100,2026-01-01\n");
    import(
        &sandbox,
        "a.toml",
        "[[contract]]\nid = 'a'\nstart = 2026-06-01\nreservation = [{ model = 'H100', gpus = 1, rate = 3 }]\n",
    );
    assert_figures(
        &sandbox
            .json(&format!("{JUNE} --stress-utilization 90,45 --stress-rate 100 --stress-power-price 100")),
        "
        stress/cases/0/revenue 1944
        stress/cases/1/revenue 972
        backlog/total 0                            # it has no end
    ",
    );
    let contract = |(index, customer): (usize, &str)| {
        let terms =
            format!("reservation = [{{ model = 'H100', gpus = 1, monthly_fee = {} }}]", 100 * (index + 1));
        format!(
            "[[contract]]\nid = 'c{index}'\ncustomer = '{customer}'\nstart = 2026-06-01\nend = 2026-09-01\n{terms}\n"
        )
    };
    let committed = "commitment = [{ id = 'spend', amount = 5000 }]\n";
    import(
        &sandbox,
        "more.toml",
        &(["P", "Q", "R", "S", "T", "U", "U"].into_iter().enumerate().map(contract).collect::<String>()
            + committed),
    );
    assert_figures(&sandbox.json(JUNE), "
        concentration/top_customer 2160 4960 0.435484
        concentration/top_five 4660 4960 0.939516  # U's two contracts are one customer's
        backlog/total 8500                         # two months of 2,100, and the 4,300 that c6 has left to spend
    ");
}

/// One H100 at 3 an hour in the east, which the contract `a` holds from June on.
fn one_gpu(terms: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    import(&sandbox, "gpus.csv", "gpu,node,model,start,site\ng,n,H100,2026-01-01,east\n");
    import(
        &sandbox,
        "a.toml",
        &format!("price = [{{ model = 'H100', rate = 3 }}]\n[[contract]]\nid = 'a'\n{terms}\n"),
    );
    import(&sandbox, "held.csv", "id,contract,gpu,start,end\nj,a,g,2026-06-15,2026-08-15\n");
    sandbox
}

#[test]
fn a_rate_is_of_the_hours_that_its_money_is_for() {
    let reserved = "reservation = [{ model = 'H100', gpus = 1, rate = 3 }]";
    let sandbox = one_gpu(&format!("start = 2026-06-15\nend = 2026-08-15\nbilling_day = 15\n{reserved}"));
    // The term has 1,464 hours, of which June's statement bills 720.
    assert_figures(
        &sandbox.json(JUNE),
        "stress/cases/0/rate 3 \n backlog/total 2232 \n stages/5/measure 2160 720 3",
    );
    assert_says(&sandbox.ok(JUNE), &["bill 720.00 GPU-hours, but 384.00 accrued"]);

    let sandbox = one_gpu("start = 2026-06-01");
    sandbox.ok("close --data ledger --period 2026-06");
    import(&sandbox, "held.csv", "id,contract,gpu,start,end\nj,a,g,2026-06-23,2026-08-15\n");
    assert_figures(&sandbox.json(JUNE), "stress/cases/0/rate 3 \n buyers/0/cost_per_billed_hour 1152 384 3");
    assert_says(
        &sandbox.ok(&format!("{JUNE}..2026-07 --buyer")),
        &["a: The statements also correct earlier periods by -576.00 USD"],
    );

    let sandbox = one_gpu("start = 2026-06-01\ncommitment = [{ id = 'floor', monthly_minimum = 1500 }]");
    assert_figures(&sandbox.json(JUNE), "stress/cases/0/rate 3 \n mix/committed 1152 1152 1");
    assert_figures(
        &sandbox.json("report --data ledger --period 2026-07"),
        "mix/committed 1500 2232 0.672043",
    );
}

#[test]
fn collateral_is_where_the_gpus_are_and_what_is_prepaid_is_none() {
    let terms =
        "start = 2026-06-01\nend = 2026-08-01\nreservation = [{ model = 'H100', gpus = 1, rate = 3 }]";
    let sandbox = one_gpu(&format!("{terms}\nprepayment = [{{ id = 'p', amount = 3392 }}]"));
    let debt = json!({ "id": "d", "site": "east", "principal": 100, "interest": 10, "first_period": "2026-06", "months": 9, "advance_rate": 50, "backlog_advance_rate": 10 });
    let asset = json!({ "id": "a", "model": "H100", "cost": 7300, "start": "2026-06-01", "life_months": 10 });
    let power = json!({ "site": "East", "tariff": 1, "pue": 1 });
    import(
        &sandbox,
        "economics.json",
        &json!({ "debt": [debt], "asset": [asset], "power": [power] }).to_string(),
    );
    // Half of 6,580, and a tenth of the 1,000 of July's 2,232 that is not prepaid.
    assert_figures(&sandbox.json(JUNE), "debt/borrowing_base 3390");
    assert_says(&sandbox.ok(JUNE), &["A power tariff is for GPUs at East, and the fleet then had none"]);
    for (period, pointer) in [
        ("2025-06", "/margins/after_facility"),
        ("2026-05", "/debt/outstanding"),
        ("2099-01", "/costs/power"),
    ] {
        let report = sandbox.json(&format!("report --data ledger --period {period}"));
        assert!(report.pointer(pointer).unwrap()["not_measured"].is_string(), "{period}");
    }
    // It holds nothing, so its money would be shared as the fleet is.
    import(&sandbox, "b.toml", &format!("[[contract]]\nid = 'b'\n{terms}"));
    assert_eq!(sandbox.json(&format!("{JUNE} --contract b --buyer --site east"))["buyers"], json!([]));
}
