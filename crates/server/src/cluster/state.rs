//! What a server knows of the cluster, and what follows from that for its health.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuledger_cluster::{Member, Role, Standing};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::transport::Identity;

use super::leader_link::LeaderLink;
use crate::transport::Check;

/// A cache that is further behind than this is not ready.
pub(super) const LAG_MAX: Duration = Duration::from_secs(10);
/// A follower that has reached no leader for this long is not ready. A takeover takes less.
const LEADERLESS_MAX: Duration = Duration::from_secs(15);

/// The settings of a server of a shared ledger.
pub struct Membership {
    /// It has been advertised, and not started.
    pub member: Arc<Member>,
    /// While the shared log is away, reads are answered until they are this old.
    pub read_age_max: Duration,
    /// This server's certificate and key, for a leader that asks its clients for one.
    pub identity: Option<Identity>,
}

pub(crate) struct Cluster {
    pub(crate) member: Arc<Member>,
    pub(super) read_age_max: Duration,
    pub(super) stop: CancellationToken,
    identity: Option<Identity>,
    link: Mutex<Option<Arc<LeaderLink>>>,
    /// When the leader last answered a probe, or else when this server started.
    pub(super) leader_reached: Mutex<Instant>,
}

impl Cluster {
    pub(crate) fn new(
        Membership { member, read_age_max, identity }: Membership,
        stop: &CancellationToken,
    ) -> Self {
        let leader_reached = Mutex::new(Instant::now());
        Self { member, read_age_max, stop: stop.clone(), identity, link: Mutex::default(), leader_reached }
    }

    /// The way to the leader, if another server led at the last look at the log. The way to an earlier one is ended.
    pub(super) fn link(&self) -> Option<Arc<LeaderLink>> {
        let mut link = self.link.lock();
        let standing = self.member.standing();
        let leader = standing.leader.as_ref();
        if link.as_ref().map(|link| &link.leader) != leader {
            let next = leader.map(|leader| Arc::new(LeaderLink::new(leader.clone(), self.identity.clone())));
            if let Some(earlier) = std::mem::replace(&mut *link, next) {
                earlier.ended.cancel();
            }
        }
        link.clone()
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.member.standing().role == Role::Leaving || self.stop.is_cancelled()
    }

    pub(crate) fn judge(&self, check: Check) -> Result<(), &'static str> {
        let is_stopping = self.is_stopping();
        let standing: &Standing = &self.member.standing();
        match check {
            _ if is_stopping => Err("it is stopping"),
            Check::Leader if !standing.leads() => Err("it does not lead"),
            Check::Read if standing.problem.is_some() && standing.age() > self.read_age_max => {
                Err("its cache is too old")
            }
            Check::Ready if standing.problem.is_some() => Err("it cannot use the shared log"),
            Check::Ready if standing.age() > LAG_MAX => Err("its cache is behind"),
            Check::Ready
                if standing.role == Role::Following
                    && self.leader_reached.lock().elapsed() > LEADERLESS_MAX =>
            {
                Err("it reaches no leader")
            }
            _ => Ok(()),
        }
    }
}
