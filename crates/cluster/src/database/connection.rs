//! One connection to PostgreSQL, behind calls that block and that give up in time.

use std::collections::HashMap;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row, Statement};

use super::address::{DatabaseAddress, name_of};
use crate::error::{Error, Result};

/// How long a host may take to let a server in, or to answer a small question.
pub(super) const QUICK: Duration = Duration::from_secs(3);
/// How long a statement may take if it writes, or returns many rows.
pub(super) const SLOW: Duration = Duration::from_secs(10);

/// `synchronous_commit` is raised if it would acknowledge a write that a failover can lose. A wait for a lock is
/// bounded, so that sessions do not pile up behind a commit that waits for a replica.
const SESSION_SETTINGS: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';
    SET lock_timeout = '2s';
    SET default_transaction_isolation = 'read committed'";

/// The classes of SQLSTATE that waiting will not cure: credentials, a database's name, a schema's, and rights.
const LASTING_CLASSES: [&str; 4] = ["28", "3D", "3F", "42"];

/// Calls run on a runtime of their own, so that any thread may wait for one.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("database").enable_all().build()
});

pub(super) type Value = Box<dyn ToSql + Send + Sync>;

/// A statement's parameters, in order.
macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$(Box::new($value) as super::connection::Value),*] };
}

pub(super) use values;

struct Session {
    client: Arc<Client>,
    statements: HashMap<&'static str, Statement>,
    socket: AbortHandle,
}

impl Drop for Session {
    /// The socket is closed at once, even if a statement is still on its way.
    fn drop(&mut self) {
        self.socket.abort();
    }
}

/// After any error the session is dropped, and the next call connects again. So calls that all succeed in a row
/// have reached the same PostgreSQL.
pub(crate) struct Connection {
    address: DatabaseAddress,
    /// Shown as `application_name`.
    name: String,
    /// The index of the host that is in use, or is tried first.
    host: usize,
    session: Option<Session>,
}

fn runtime() -> Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(|error| Error::Away(error.to_string()))
}

impl Connection {
    pub(crate) fn new(address: &DatabaseAddress, server_id: &str) -> Self {
        Self { address: address.clone(), name: session_name(server_id), host: 0, session: None }
    }

    /// Waits for `work` for at most `patience`.
    fn wait<T: Send + 'static>(
        &mut self,
        patience: Duration,
        work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>> + Send + 'static,
    ) -> Result<T> {
        let (done, outcome) = sync_channel(1);
        let task = runtime()?.spawn(async move { done.send(work.await).is_ok() });
        let failure = match outcome.recv_timeout(patience) {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => Some(error),
            Err(_) => None,
        };
        task.abort();
        self.session = None;
        let error = describe(&name_of(&self.address.hosts[self.host]), failure);
        self.host = (self.host + 1) % self.address.hosts.len();
        Err(error)
    }

    fn connect_to_next(&mut self) -> Result<Session> {
        let mut config = self.address.hosts[self.host].clone();
        config.application_name(&self.name);
        let tls = self.address.tls.clone();
        self.wait(QUICK, async move {
            let (client, socket) = config.connect(tls).await?;
            let socket = tokio::spawn(socket).abort_handle();
            let session = Session { client: Arc::new(client), statements: HashMap::new(), socket };
            session.client.batch_execute(SESSION_SETTINGS).await?;
            Ok(session)
        })
    }

    fn session(&mut self) -> Result<&mut Session> {
        let mut failures = Vec::new();
        while self.session.is_none() && failures.len() < self.address.hosts.len() {
            match self.connect_to_next() {
                Ok(session) => self.session = Some(session),
                Err(error) => failures.push(error),
            }
        }
        self.session.as_mut().ok_or_else(|| {
            let mut problems = Vec::from_iter(failures.iter().map(Error::to_string));
            problems.sort();
            let is_lasting = failures.iter().any(|error| matches!(error, Error::Refused(_)));
            (if is_lasting { Error::Refused } else { Error::Away })(problems.join("; "))
        })
    }

    /// Runs one statement as a transaction of its own.
    pub(super) fn query(
        &mut self,
        patience: Duration,
        sql: &'static str,
        values: Vec<Value>,
    ) -> Result<Vec<Row>> {
        let session = self.session()?;
        let client = session.client.clone();
        let known = session.statements.get(sql).cloned();
        let (statement, rows) = self.wait(patience, async move {
            let statement = match known {
                Some(statement) => statement,
                None => client.prepare(sql).await?,
            };
            let values = Vec::from_iter(values.iter().map(|value| &**value as &(dyn ToSql + Sync)));
            let rows = client.query(&statement, &values).await?;
            Ok((statement, rows))
        })?;
        self.session()?.statements.insert(sql, statement);
        Ok(rows)
    }

    /// The first column of the first row that a statement returns, if it returns any.
    pub(super) fn number(
        &mut self,
        patience: Duration,
        sql: &'static str,
        values: Vec<Value>,
    ) -> Result<Option<i64>> {
        let rows = self.query(patience, sql, values)?;
        Ok(rows.first().map(|row| row.try_get::<_, Option<i64>>(0)).transpose()?.flatten())
    }

    /// Runs several statements as one transaction.
    pub(super) fn run_script(&mut self, sql: &'static str) -> Result<()> {
        let client = self.session()?.client.clone();
        self.wait(SLOW, async move { client.batch_execute(sql).await })
    }
}

pub(super) fn session_name(server_id: &str) -> String {
    format!("gpuledger {server_id}")
}

/// With no `failure`, the host did not answer.
fn describe(host: &str, failure: Option<tokio_postgres::Error>) -> Error {
    let Some(failure) = failure else { return Error::Away(format!("PostgreSQL at {host} does not answer")) };
    let cause = match (failure.as_db_error(), std::error::Error::source(&failure)) {
        // The details of an error may quote a row.
        (Some(error), _) => error.message().to_owned(),
        (None, Some(source)) => format!("{failure}: {source}"),
        (None, None) => failure.to_string(),
    };

    let code = failure.code().map_or("", |code| code.code());
    if LASTING_CLASSES.iter().any(|class| code.starts_with(class)) || cause.contains("password missing") {
        Error::Refused(format!(
            "PostgreSQL at {host} refuses ({cause}); check the URL, the password, and that the role owns its database"
        ))
    } else if cause.contains("certificate") || cause.contains("does not support TLS") {
        Error::Refused(format!(
            "TLS with PostgreSQL at {host} fails ({cause}); add sslrootcert=FILE with its authority to the URL, \
             or sslmode=disable on a network that you trust"
        ))
    } else {
        Error::Away(format!("PostgreSQL at {host} is away ({cause})"))
    }
}
