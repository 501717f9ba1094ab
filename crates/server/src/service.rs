//! Hands each call to its handler, off the async threads, since the ledger blocks.

use std::sync::Arc;

use gpuledger_api::v1;
use gpuledger_api::v1::ledger_service_server::LedgerService;
use gpuledger_ledger::Ledger;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use crate::collectors::Collectors;
use crate::failure::{Answer, Failure};
use crate::feed::Feed;
use crate::ingest::Ingest;
use crate::{close, explain, facts, import, reports, usage};

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) ingest: Ingest,
    pub(crate) feed: Feed,
    pub(crate) collectors: Arc<Collectors>,
}

/// Runs `work` where it may block.
pub(crate) async fn blocking<T: Send + 'static>(
    ledger: &Arc<Ledger>,
    work: impl FnOnce(&Ledger) -> Answer<T> + Send + 'static,
) -> Answer<T> {
    let ledger = ledger.clone();
    let done = tokio::task::spawn_blocking(move || work(&ledger)).await;
    done.map_err(|error| Failure::Internal(error.to_string()))?
}

impl Service {
    async fn call<Q: Send + 'static, A: Send + 'static>(
        &self,
        request: Request<Q>,
        handler: fn(&Ledger, Q) -> Answer<A>,
    ) -> Reply<A> {
        Ok(Response::new(blocking(&self.ledger, move |ledger| handler(ledger, request.into_inner())).await?))
    }
}

#[tonic::async_trait]
impl LedgerService for Service {
    type StreamStatementsStream = BoxStream<v1::StreamStatementsResponse>;
    type StreamSamplesStream = BoxStream<v1::StreamSamplesResponse>;

    async fn stream_samples(
        &self,
        request: Request<Streaming<v1::StreamSamplesRequest>>,
    ) -> Reply<Self::StreamSamplesStream> {
        Ok(Response::new(self.ingest.answer(request.into_inner())))
    }

    async fn report_status(
        &self,
        request: Request<v1::ReportStatusRequest>,
    ) -> Reply<v1::ReportStatusResponse> {
        Ok(Response::new(self.collectors.report(request.into_inner())?))
    }

    async fn list_collectors(
        &self,
        request: Request<v1::ListCollectorsRequest>,
    ) -> Reply<v1::ListCollectorsResponse> {
        let collectors = self.collectors.clone();
        Ok(Response::new(
            blocking(&self.ledger, move |ledger| collectors.list(ledger, request.into_inner())).await?,
        ))
    }

    async fn write_facts(&self, request: Request<v1::WriteFactsRequest>) -> Reply<v1::WriteFactsResponse> {
        self.call(request, facts::write).await
    }

    async fn import(&self, request: Request<Streaming<v1::ImportRequest>>) -> Reply<v1::ImportResponse> {
        self.call(request, import::import).await
    }

    async fn get_fact(&self, request: Request<v1::GetFactRequest>) -> Reply<v1::GetFactResponse> {
        self.call(request, facts::get).await
    }

    async fn list_facts(&self, request: Request<v1::ListFactsRequest>) -> Reply<v1::ListFactsResponse> {
        self.call(request, facts::list).await
    }

    async fn list_fact_versions(
        &self,
        request: Request<v1::ListFactVersionsRequest>,
    ) -> Reply<v1::ListFactVersionsResponse> {
        self.call(request, facts::history).await
    }

    async fn get_statement(
        &self,
        request: Request<v1::GetStatementRequest>,
    ) -> Reply<v1::GetStatementResponse> {
        self.call(request, reports::statement).await
    }

    async fn list_statements(
        &self,
        request: Request<v1::ListStatementsRequest>,
    ) -> Reply<v1::ListStatementsResponse> {
        self.call(request, reports::statements).await
    }

    async fn close_period(&self, request: Request<v1::ClosePeriodRequest>) -> Reply<v1::ClosePeriodResponse> {
        // The work goes on if the caller hangs up, and so must the word to the streams.
        let feed = self.feed.clone();
        let work = move |ledger: &Ledger| close::close(ledger, request.into_inner()).inspect(|_| feed.wake());
        Ok(Response::new(blocking(&self.ledger, work).await?))
    }

    async fn stream_statements(
        &self,
        request: Request<v1::StreamStatementsRequest>,
    ) -> Reply<Self::StreamStatementsStream> {
        Ok(Response::new(self.feed.follow(self.ledger.clone(), request.into_inner())))
    }

    async fn explain_line(&self, request: Request<v1::ExplainLineRequest>) -> Reply<v1::ExplainLineResponse> {
        self.call(request, explain::explain).await
    }

    async fn list_balances(
        &self,
        request: Request<v1::ListBalancesRequest>,
    ) -> Reply<v1::ListBalancesResponse> {
        self.call(request, reports::balances).await
    }

    async fn get_fleet(&self, request: Request<v1::GetFleetRequest>) -> Reply<v1::GetFleetResponse> {
        self.call(request, reports::fleet).await
    }

    async fn get_coverage(&self, request: Request<v1::GetCoverageRequest>) -> Reply<v1::GetCoverageResponse> {
        self.call(request, reports::coverage).await
    }

    async fn list_usage(&self, request: Request<v1::ListUsageRequest>) -> Reply<v1::ListUsageResponse> {
        self.call(request, usage::list).await
    }
}
