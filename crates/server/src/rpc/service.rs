//! Joins the generated gRPC service to the RPCs, and runs their handlers off the async threads.

use std::sync::Arc;

use gpuledger_api::v1::ledger_service_server::LedgerService;
use gpuledger_api::v1::{self, Role};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::billing::statement_stream::follow;
use super::call::{Call, Rpc, Shared, Unary};
use super::inputs::import::import;
use super::views::events::follow_events;
use crate::access::{Caller, SENDERS};
use crate::blocking::blocking;
use crate::failure::Answer;
use crate::reads::Priority;
use crate::streams::Export;
use crate::transport::Messages;

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service {
    pub(super) shared: Arc<Shared>,
}

impl Service {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    /// Runs `work` where it may block, once the request has been admitted.
    async fn admitted<Q: Rpc, T: Send + 'static>(
        &self,
        request: Request<Q>,
        work: impl FnOnce(Q, Call) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        blocking(&self.shared, move |shared| admit_and(work, request, &caller, shared)).await
    }

    /// Admits a request, handles it, and redacts the answer if the caller is a customer.
    async fn unary<Q: Unary>(&self, request: Request<Q>) -> Reply<Q::Response> {
        let answer = |request: Q, call: Call| {
            let caller = call.caller;
            let mut response = request.handle(call)?;
            if caller.contracts().is_some() {
                Q::redact_for_customer(&mut response, caller);
            }
            Ok(response)
        };
        if !request.get_ref().is_calculation() {
            return Ok(Response::new(self.admitted(request, answer).await?));
        }

        let caller = Caller::of(&request)?;
        let shared = self.shared.clone();
        let asker = caller.clone();
        let calculate = move || admit_and(answer, request.into_inner(), &asker, &shared);
        let priority = if caller.contracts().is_some() { Priority::Ordinary } else { Q::PRIORITY };
        Ok(Response::new(self.shared.calculations.run(&caller, priority, calculate).await?))
    }

    /// Admits a request, and starts its export.
    async fn export<Q: Rpc + Export>(&self, request: Request<Q>) -> Reply<BoxStream<Q::Part>> {
        let (request, caller) =
            self.admitted(request, |request, call| Ok((request, call.caller.clone()))).await?;
        Ok(Response::new(self.shared.exports.stream(self.shared.ledger.clone(), caller, request).await?))
    }
}

fn admit_and<Q: Rpc, T>(
    work: impl FnOnce(Q, Call) -> Answer<T>,
    mut request: Q,
    caller: &Caller,
    shared: &Shared,
) -> Answer<T> {
    request.admit(&shared.ledger, caller)?;
    work(request, Call { ledger: &shared.ledger, caller, shared })
}

/// What is known of an RPC before its request is read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Listing {
    pub(crate) roles: &'static [Role],
    pub(crate) needs_leader: bool,
}

impl Listing {
    const fn of<Q: Rpc>() -> Self {
        Self { roles: Q::ROLES, needs_leader: Q::NEEDS_LEADER }
    }

    /// No role may call an RPC that does not exist.
    pub(crate) fn named(rpc: &str) -> Self {
        let found = LISTED.iter().find(|(request, _)| request.strip_suffix("Request") == Some(rpc));
        found.map(|(_, listing)| *listing).unwrap_or_default()
    }
}

/// Makes the service, and the table of its listings, from one list of RPCs. An RPC that is in the proto and
/// not in the list does not compile. The five that fit neither shape are written out here.
macro_rules! rpcs {
    (unary { $($unary:ident: $unary_request:ident,)+ } exports { $($export:ident: $export_request:ident as $stream:ident,)+ }) => {
        /// The RPCs by the name of their request.
        const LISTED: &[(&str, Listing)] = &[
            ("StreamSamplesRequest", Listing { roles: SENDERS, needs_leader: true }),
            ("ReportStatusRequest", Listing::of::<v1::ReportStatusRequest>()),
            ("ImportRequest", Listing::of::<v1::ImportRequest>()),
            ("StreamEventsRequest", Listing::of::<v1::StreamEventsRequest>()),
            ("StreamStatementsRequest", Listing::of::<v1::StreamStatementsRequest>()),
            $((stringify!($unary_request), Listing::of::<v1::$unary_request>()),)+
            $((stringify!($export_request), Listing::of::<v1::$export_request>()),)+
        ];

        #[tonic::async_trait]
        impl LedgerService for Service {
            type StreamSamplesStream = BoxStream<v1::StreamSamplesResponse>;
            type StreamEventsStream = BoxStream<v1::StreamEventsResponse>;
            type StreamStatementsStream = BoxStream<v1::StreamStatementsResponse>;
            $(type $stream = BoxStream<<v1::$export_request as Export>::Part>;)+

            $(async fn $unary(
                &self,
                request: Request<v1::$unary_request>,
            ) -> Reply<<v1::$unary_request as Unary>::Response> {
                self.unary(request).await
            })+

            $(async fn $export(&self, request: Request<v1::$export_request>) -> Reply<Self::$stream> {
                self.export(request).await
            })+

            // `Ingest` holds each batch to the caller's node as it arrives.
            async fn stream_samples(
                &self,
                request: Request<Streaming<v1::StreamSamplesRequest>>,
            ) -> Reply<Self::StreamSamplesStream> {
                let caller = Caller::of(&request)?;
                let messages = Messages::of(&request)?;
                Ok(Response::new(self.shared.ingest.answer(caller, messages)))
            }

            // This is the commonest call and seldom writes, so it does not change threads.
            async fn report_status(
                &self,
                request: Request<v1::ReportStatusRequest>,
            ) -> Reply<v1::ReportStatusResponse> {
                let caller = Caller::of(&request)?;
                let mut request = request.into_inner();
                request.admit(&self.shared.ledger, &caller)?;
                Ok(Response::new(self.shared.collectors.report(&self.shared.ledger, request).await?))
            }

            async fn import(
                &self,
                request: Request<Streaming<v1::ImportRequest>>,
            ) -> Reply<v1::ImportResponse> {
                let caller = Caller::of(&request)?;
                let parts = request.into_inner();
                let work = move |shared: &Shared| import(&shared.ledger, &shared.approvals, &caller, parts);
                Ok(Response::new(blocking(&self.shared, work).await?))
            }

            async fn stream_events(
                &self,
                request: Request<v1::StreamEventsRequest>,
            ) -> Reply<Self::StreamEventsStream> {
                Ok(Response::new(self.admitted(request, follow_events).await?))
            }

            async fn stream_statements(
                &self,
                request: Request<v1::StreamStatementsRequest>,
            ) -> Reply<Self::StreamStatementsStream> {
                let start = |request, Call { caller, shared, .. }: Call| {
                    Ok(follow(&shared.feed, shared.ledger.clone(), caller.clone(), request))
                };
                Ok(Response::new(self.admitted(request, start).await?))
            }
        }
    };
}

rpcs! {
    unary {
        acknowledge_finding: AcknowledgeFindingRequest,
        close_period: ClosePeriodRequest,
        create_portal_link: CreatePortalLinkRequest,
        create_token: CreateTokenRequest,
        decide_approval: DecideApprovalRequest,
        decide_dispute: DecideDisputeRequest,
        explain_line: ExplainLineRequest,
        export_statement: ExportStatementRequest,
        get_audit: GetAuditRequest,
        get_caller: GetCallerRequest,
        get_checkpoint: GetCheckpointRequest,
        get_consistency_proof: GetConsistencyProofRequest,
        get_coverage: GetCoverageRequest,
        get_dispute: GetDisputeRequest,
        get_fact: GetFactRequest,
        get_fleet: GetFleetRequest,
        get_heat_map: GetHeatMapRequest,
        get_inclusion_proof: GetInclusionProofRequest,
        get_keys: GetKeysRequest,
        get_report: GetReportRequest,
        get_spendable: GetSpendableRequest,
        get_statement: GetStatementRequest,
        get_statement_document: GetStatementDocumentRequest,
        get_terms: GetTermsRequest,
        list_approvals: ListApprovalsRequest,
        list_balances: ListBalancesRequest,
        list_changes: ListChangesRequest,
        list_collectors: ListCollectorsRequest,
        list_contracts: ListContractsRequest,
        list_disputes: ListDisputesRequest,
        list_events: ListEventsRequest,
        list_fact_versions: ListFactVersionsRequest,
        list_facts: ListFactsRequest,
        list_postings: ListPostingsRequest,
        list_statements: ListStatementsRequest,
        list_tokens: ListTokensRequest,
        list_usage: ListUsageRequest,
        open_dispute: OpenDisputeRequest,
        reply_to_dispute: ReplyToDisputeRequest,
        report_use: ReportUseRequest,
        resume_ledger: ResumeLedgerRequest,
        revoke_token: RevokeTokenRequest,
        rotate_key: RotateKeyRequest,
        sample_lines: SampleLinesRequest,
        search: SearchRequest,
        write_facts: WriteFactsRequest,
    }
    exports {
        export_backup: ExportBackupRequest as ExportBackupStream,
        export_bundle: ExportBundleRequest as ExportBundleStream,
        export_samples: ExportSamplesRequest as ExportSamplesStream,
    }
}
