//! Hands each call to its handler, off the async threads, since the ledger blocks.

use std::sync::Arc;

use gpuledger_api::v1;
use gpuledger_api::v1::ledger_service_server::LedgerService;
use gpuledger_ledger::Ledger;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use crate::access::{Caller, scope};
use crate::approvals::Approvals;
use crate::collectors::Collectors;
use crate::documents::Letterhead;
use crate::exports::{Export, Exports};
use crate::failure::{Answer, Failure};
use crate::feed::Feed;
use crate::inbound::Messages;
use crate::ingest::Ingest;
use crate::{
    approvals, audit, close, documents, explain, facts, heat, import, proofs, reports, tokens, usage,
    utilization,
};

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Shared {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) ingest: Ingest,
    pub(crate) feed: Feed,
    pub(crate) exports: Exports,
    pub(crate) collectors: Collectors,
    pub(crate) approvals: Approvals,
    pub(crate) letterhead: Letterhead,
    pub(crate) closes_strictly: bool,
}

pub(crate) struct Service(pub(crate) Arc<Shared>);

/// Runs `work` where it may block. It goes on to its end if the caller hangs up.
pub(crate) async fn blocking<S: Send + Sync + 'static, T: Send + 'static>(
    state: &Arc<S>,
    work: impl FnOnce(&S) -> Answer<T> + Send + 'static,
) -> Answer<T> {
    let state = state.clone();
    let done = tokio::task::spawn_blocking(move || work(&state)).await;
    done.map_err(|error| Failure::Internal(error.to_string()))?
}

impl Service {
    async fn admitted<Q: scope::Request + Send + 'static, T: Send + 'static>(
        &self,
        request: Request<Q>,
        work: impl FnOnce(&Shared, Caller, Q) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let (caller, mut request) = (Caller::of(&request)?, request.into_inner());
        blocking(&self.0, move |shared| {
            request.admit(&shared.ledger, &caller)?;
            work(shared, caller, request)
        })
        .await
    }

    async fn call_as<Q: scope::Request + Send + 'static, A: scope::Reply + Send + 'static>(
        &self,
        request: Request<Q>,
        handler: impl FnOnce(&Shared, &Caller, Q) -> Answer<A> + Send + 'static,
    ) -> Reply<A> {
        let work =
            |shared: &Shared, caller, request| Ok(handler(shared, &caller, request)?.for_caller(&caller));
        Ok(Response::new(self.admitted(request, work).await?))
    }

    async fn export<Q: scope::Request + Export>(&self, request: Request<Q>) -> Reply<BoxStream<Q::Part>> {
        let (caller, request) = self.admitted(request, |_, caller, request| Ok((caller, request))).await?;
        Ok(Response::new(self.0.exports.stream(self.0.ledger.clone(), caller, request).await?))
    }

    async fn call<Q: scope::Request + Send + 'static, A: scope::Reply + Send + 'static>(
        &self,
        request: Request<Q>,
        handler: fn(&Ledger, Q) -> Answer<A>,
    ) -> Reply<A> {
        self.call_as(request, move |shared, _, request| handler(&shared.ledger, request)).await
    }
}

#[tonic::async_trait]
impl LedgerService for Service {
    type StreamStatementsStream = BoxStream<v1::StreamStatementsResponse>;
    type StreamSamplesStream = BoxStream<v1::StreamSamplesResponse>;
    type ExportBundleStream = BoxStream<v1::ExportBundleResponse>;
    type ExportSamplesStream = BoxStream<v1::ExportSamplesResponse>;
    type ExportBackupStream = BoxStream<v1::ExportBackupResponse>;

    async fn stream_samples(
        &self,
        request: Request<Streaming<v1::StreamSamplesRequest>>,
    ) -> Reply<Self::StreamSamplesStream> {
        Ok(Response::new(self.0.ingest.answer(Caller::of(&request)?, Messages::of(&request)?)))
    }

    async fn import(&self, request: Request<Streaming<v1::ImportRequest>>) -> Reply<v1::ImportResponse> {
        let (caller, requests) = (Caller::of(&request)?, request.into_inner());
        let work =
            move |shared: &Shared| import::import(&shared.ledger, &shared.approvals, &caller, requests);
        Ok(Response::new(blocking(&self.0, work).await?))
    }

    async fn stream_statements(
        &self,
        request: Request<v1::StreamStatementsRequest>,
    ) -> Reply<Self::StreamStatementsStream> {
        let follow = |shared: &Shared, caller, it| Ok(shared.feed.follow(shared.ledger.clone(), caller, it));
        Ok(Response::new(self.admitted(request, follow).await?))
    }

    async fn export_bundle(
        &self,
        request: Request<v1::ExportBundleRequest>,
    ) -> Reply<Self::ExportBundleStream> {
        self.export(request).await
    }

    async fn export_samples(
        &self,
        request: Request<v1::ExportSamplesRequest>,
    ) -> Reply<Self::ExportSamplesStream> {
        self.export(request).await
    }

    async fn export_backup(
        &self,
        request: Request<v1::ExportBackupRequest>,
    ) -> Reply<Self::ExportBackupStream> {
        self.export(request).await
    }

    async fn resume_ledger(
        &self,
        request: Request<v1::ResumeLedgerRequest>,
    ) -> Reply<v1::ResumeLedgerResponse> {
        self.call(request, proofs::resume).await
    }

    async fn report_status(
        &self,
        request: Request<v1::ReportStatusRequest>,
    ) -> Reply<v1::ReportStatusResponse> {
        // It is the commonest call and seldom writes, so it does not change threads.
        let (caller, mut request) = (Caller::of(&request)?, request.into_inner());
        scope::Request::admit(&mut request, &self.0.ledger, &caller)?;
        Ok(Response::new(self.0.collectors.report(&self.0.ledger, request).await?))
    }

    async fn list_collectors(
        &self,
        request: Request<v1::ListCollectorsRequest>,
    ) -> Reply<v1::ListCollectorsResponse> {
        self.call_as(request, |shared, caller, it| shared.collectors.list(&shared.ledger, caller, it)).await
    }

    async fn write_facts(&self, request: Request<v1::WriteFactsRequest>) -> Reply<v1::WriteFactsResponse> {
        self.call_as(request, |shared, _, it| facts::write(&shared.ledger, &shared.approvals, it)).await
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
        self.call_as(request, |shared, caller, it| reports::statements(&shared.ledger, caller, it)).await
    }

    async fn close_period(&self, request: Request<v1::ClosePeriodRequest>) -> Reply<v1::ClosePeriodResponse> {
        self.call_as(request, |shared, _, mut it| {
            it.strict |= shared.closes_strictly;
            close::close(&shared.ledger, &shared.approvals.limits, it).inspect(|_| shared.feed.wake())
        })
        .await
    }

    async fn explain_line(&self, request: Request<v1::ExplainLineRequest>) -> Reply<v1::ExplainLineResponse> {
        self.call(request, explain::explain).await
    }

    async fn list_balances(
        &self,
        request: Request<v1::ListBalancesRequest>,
    ) -> Reply<v1::ListBalancesResponse> {
        self.call_as(request, |shared, caller, it| reports::balances(&shared.ledger, caller, it)).await
    }

    async fn get_fleet(&self, request: Request<v1::GetFleetRequest>) -> Reply<v1::GetFleetResponse> {
        self.call(request, reports::fleet).await
    }

    async fn get_coverage(&self, request: Request<v1::GetCoverageRequest>) -> Reply<v1::GetCoverageResponse> {
        self.call_as(request, |shared, caller, it| reports::coverage(&shared.ledger, caller, it)).await
    }

    async fn list_usage(&self, request: Request<v1::ListUsageRequest>) -> Reply<v1::ListUsageResponse> {
        self.call(request, usage::list).await
    }

    async fn get_audit(&self, request: Request<v1::GetAuditRequest>) -> Reply<v1::GetAuditResponse> {
        self.call(request, audit::audit).await
    }

    async fn acknowledge_finding(
        &self,
        request: Request<v1::AcknowledgeFindingRequest>,
    ) -> Reply<v1::AcknowledgeFindingResponse> {
        self.call(request, audit::acknowledge).await
    }

    async fn get_keys(&self, request: Request<v1::GetKeysRequest>) -> Reply<v1::GetKeysResponse> {
        self.call(request, proofs::keys).await
    }

    async fn rotate_key(&self, request: Request<v1::RotateKeyRequest>) -> Reply<v1::RotateKeyResponse> {
        self.call(request, proofs::rotate).await
    }

    async fn get_checkpoint(
        &self,
        request: Request<v1::GetCheckpointRequest>,
    ) -> Reply<v1::GetCheckpointResponse> {
        self.call(request, proofs::checkpoint).await
    }

    async fn get_inclusion_proof(
        &self,
        request: Request<v1::GetInclusionProofRequest>,
    ) -> Reply<v1::GetInclusionProofResponse> {
        self.call(request, proofs::inclusion).await
    }

    async fn get_consistency_proof(
        &self,
        request: Request<v1::GetConsistencyProofRequest>,
    ) -> Reply<v1::GetConsistencyProofResponse> {
        self.call(request, proofs::consistency).await
    }

    async fn create_token(&self, request: Request<v1::CreateTokenRequest>) -> Reply<v1::CreateTokenResponse> {
        self.call_as(request, |shared, caller, it| tokens::create(&shared.ledger, caller, it)).await
    }

    async fn list_tokens(&self, request: Request<v1::ListTokensRequest>) -> Reply<v1::ListTokensResponse> {
        self.call(request, tokens::list).await
    }

    async fn revoke_token(&self, request: Request<v1::RevokeTokenRequest>) -> Reply<v1::RevokeTokenResponse> {
        self.call(request, tokens::revoke).await
    }

    async fn list_approvals(
        &self,
        request: Request<v1::ListApprovalsRequest>,
    ) -> Reply<v1::ListApprovalsResponse> {
        self.call(request, approvals::list).await
    }

    async fn decide_approval(
        &self,
        request: Request<v1::DecideApprovalRequest>,
    ) -> Reply<v1::DecideApprovalResponse> {
        self.call_as(request, |shared, _, it| {
            shared.approvals.decide(&shared.ledger, it).inspect(|_| shared.feed.wake())
        })
        .await
    }

    async fn get_caller(&self, request: Request<v1::GetCallerRequest>) -> Reply<v1::GetCallerResponse> {
        self.call_as(request, |shared, caller, _| {
            Ok(v1::GetCallerResponse { token: caller.token(), provider: shared.letterhead.provider.clone() })
        })
        .await
    }

    async fn get_statement_document(
        &self,
        request: Request<v1::GetStatementDocumentRequest>,
    ) -> Reply<v1::GetStatementDocumentResponse> {
        self.call_as(request, |shared, _, it| {
            Ok(v1::GetStatementDocumentResponse {
                document: Some(documents::document(&shared.ledger, &shared.letterhead, it)?),
            })
        })
        .await
    }

    async fn export_statement(
        &self,
        request: Request<v1::ExportStatementRequest>,
    ) -> Reply<v1::ExportStatementResponse> {
        self.call_as(request, |shared, _, it| documents::export(&shared.ledger, &shared.letterhead, it)).await
    }

    async fn list_contracts(
        &self,
        request: Request<v1::ListContractsRequest>,
    ) -> Reply<v1::ListContractsResponse> {
        self.call_as(request, |shared, caller, it| documents::contracts(&shared.ledger, caller, it)).await
    }

    async fn get_report(&self, request: Request<v1::GetReportRequest>) -> Reply<v1::GetReportResponse> {
        self.call_as(request, |shared, caller, it| utilization::report(&shared.ledger, caller, it)).await
    }

    async fn get_heat_map(&self, request: Request<v1::GetHeatMapRequest>) -> Reply<v1::GetHeatMapResponse> {
        self.call(request, heat::heat_map).await
    }
}
