//! Acts on changes in the cluster, probes the leader, and shows both in the metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use axum::extract::Request;
use gpuledger_cluster::{Role, Standing};
use tokio::time::{sleep, timeout};
use tower::ServiceExt;

use super::leader_link::{LeaderLink, root_cause};
use super::state::{Cluster, LAG_MAX};
use crate::meters::meter;
use crate::streams::Feed;
use crate::transport::Check;

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIME: Duration = Duration::from_secs(3);
/// A leader that is out of reach for less than this has most likely stopped, and is being replaced.
const COMPLAINT_TIME: Duration = Duration::from_secs(10);

/// Runs until the server stops, and stops the server if its member leaves. `feeds` are woken as frames come.
pub(crate) async fn watch_cluster(cluster: Arc<Cluster>, feeds: [Feed; 2]) {
    tokio::select! {
        () = follow_changes(&cluster, &feeds) => cluster.stop.cancel(),
        () = probe_leader(&cluster) => {}
        () = cluster.stop.cancelled() => {}
    }
}

async fn follow_changes(cluster: &Cluster, feeds: &[Feed]) {
    let mut changes = cluster.member.subscribe();
    let mut known_count = 0;
    loop {
        let standing = changes.borrow_and_update().clone();
        if standing.role == Role::Leaving {
            return;
        }
        cluster.link();
        for feed in feeds {
            feed.set_cut_off(standing.problem.is_some() && standing.age() > LAG_MAX);
            if standing.applied_count != known_count {
                feed.wake();
            }
        }
        known_count = standing.applied_count;
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Finds out whether writes can be passed on, before a caller has to.
async fn probe_leader(cluster: &Cluster) {
    let mut has_complained = false;
    loop {
        sleep(PROBE_INTERVAL).await;
        let Some(link) = cluster.link() else { continue };
        let probed =
            timeout(PROBE_TIME, probe(&link)).await.unwrap_or_else(|_| Err("it does not answer".to_owned()));
        link.is_confirmed.store(probed.is_ok(), Ordering::Relaxed);
        match probed {
            Ok(()) => {
                *cluster.leader_reached.lock() = Instant::now();
                has_complained = false;
            }
            Err(cause) => {
                link.forget_connections().await;
                if cluster.leader_reached.lock().elapsed() > COMPLAINT_TIME
                    && !std::mem::replace(&mut has_complained, true)
                {
                    let url = &link.leader.url;
                    tracing::warn!(
                        url,
                        cause,
                        "the leader cannot be reached; if it runs, check its --advertise"
                    );
                }
            }
        }
    }
}

async fn probe(link: &LeaderLink) -> Result<(), String> {
    let seat = link.seat().await?;
    let request = Request::get(Check::Leader.path()).body(tonic::body::Body::empty());
    let answer = seat.channel.clone().oneshot(request.map_err(|error| error.to_string())?).await;
    let status = answer.map_err(|error| root_cause(&error))?.status();
    if status.is_success() { Ok(()) } else { Err(format!("it answers {status}")) }
}

pub(crate) fn register_cluster_gauges(cluster: &Arc<Cluster>) {
    let register =
        |name: &'static str, unit: &'static str, about: &'static str, read: fn(&Standing) -> f64| {
            let cluster = Arc::downgrade(cluster);
            meter()
                .f64_observable_gauge(name)
                .with_unit(unit)
                .with_description(about)
                .with_callback(move |gauge| {
                    if let Some(cluster) = cluster.upgrade() {
                        gauge.observe(read(&cluster.member.standing()), &[]);
                    }
                })
                .build();
        };
    register("gpuledger.shared.leader", "", "1 on the server that leads", |standing| standing.leads().into());
    register("gpuledger.shared.lag", "s", "How far this server's cache may be behind", |standing| {
        standing.age().as_secs_f64()
    });
    register(
        "gpuledger.shared.lag.frames",
        "",
        "Frames of the shared log that the cache lacks",
        |standing| standing.lag_frames as f64,
    );
    register("gpuledger.shared.log.up", "", "1 while PostgreSQL can be used", |standing| {
        standing.problem.is_none().into()
    });
    register("gpuledger.shared.log.synchronous", "", "1 if a commit waits for a replica", |standing| {
        standing.is_synchronous.into()
    });
    register("gpuledger.shared.key.up", "", "1 while the signing key can be read", |standing| {
        standing.has_key.into()
    });
    register("gpuledger.shared.store.up", "", "1 while the shared store can be used", |standing| {
        standing.is_store_up.into()
    });
}
