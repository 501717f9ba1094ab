//! Signing in by OpenID Connect: the authorization code flow, with PKCE, a state and a nonce.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use gpuledger_api::client::is_loopback;
use gpuledger_api::v1;
use gpuledger_core::Invalid;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata};
use openidconnect::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use reqwest::Url;
use reqwest::redirect::Policy;
use serde_json::Value;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use super::grants::{Grant, Identity, person};
use crate::web::address;

const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES_MAX: usize = 1 << 20;
/// Anyone can begin a sign-in, so this bounds what strangers can make the server ask of the provider.
const CALLS_AT_ONCE_MAX: usize = 32;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// An identity provider, and the roles of the people whom it vouches for.
pub struct OpenIdConfig {
    pub issuer: String,
    pub client_id: String,
    /// Empty for a client that has none.
    pub client_secret: String,
    /// What the button calls the provider.
    pub label: String,
    /// Those to ask for beside `openid`.
    pub scopes: Vec<String>,
    pub groups_claim: String,
    /// Whether an address counts though the provider does not say that it has verified it.
    pub trusts_addresses: bool,
    pub grants: Vec<Grant>,
}

pub struct OpenId {
    config: OpenIdConfig,
    issuer: IssuerUrl,
    redirect: RedirectUrl,
    http: reqwest::Client,
    calls: Semaphore,
}

/// A sign-in that has begun. The browser keeps it, so that any server can finish it.
pub(super) struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
    /// Where the visitor was going.
    pub(super) next: String,
}

impl Attempt {
    pub(super) fn to_cookie(&self) -> String {
        BASE64_URL_SAFE_NO_PAD
            .encode([&self.state, &self.nonce, &self.verifier, &self.next].map(String::as_str).join(" "))
    }

    pub(super) fn from_cookie(cookie: &str) -> Option<Self> {
        let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(cookie).ok()?).ok()?;
        let [state, nonce, verifier, next] =
            Vec::from_iter(text.splitn(4, ' ').map(str::to_owned)).try_into().ok()?;
        Some(Self { state, nonce, verifier, next })
    }

    pub(super) fn is_answered_by(&self, state: &str) -> bool {
        self.state.as_bytes().ct_eq(state.as_bytes()).into()
    }
}

fn is_local(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

/// Secrets travel to these addresses, so each needs TLS unless it is on this machine.
fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_local(url))
}

impl OpenId {
    /// `public_url` is the server's own, to which the provider sends people back. Nothing is fetched yet.
    pub fn new(config: OpenIdConfig, public_url: &str) -> Result<Self, Invalid> {
        let issuer = IssuerUrl::new(config.issuer.clone()).ok().filter(|issuer| is_private(issuer.url()));
        let issuer = issuer.ok_or_else(|| {
            Invalid::expected(
                "an https address",
                &config.issuer,
                "give the provider's issuer as it writes it",
            )
            .at("issuer")
        })?;
        let redirect =
            RedirectUrl::new(format!("{public_url}{}", address("sign-in/return", &[]))).map_err(|_| {
                Invalid::new("the provider must be told where to send people back", "give --public-url")
            })?;

        let mut builder =
            reqwest::Client::builder().redirect(Policy::none()).timeout(TIMEOUT).user_agent("gpuledger");
        if is_local(issuer.url()) {
            builder = builder.no_proxy();
        }
        if issuer.url().scheme() == "http" {
            // So that a machine with no authorities' certificates can do without them.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| {
            Invalid::new(error.to_string(), "install the system's certificates, or set SSL_CERT_FILE")
                .at("issuer")
        })?;
        Ok(Self { config, issuer, redirect, http, calls: Semaphore::new(CALLS_AT_ONCE_MAX) })
    }

    pub(super) fn label(&self) -> &str {
        &self.config.label
    }

    /// The hash of all that decides who gets which role. Sessions end when it changes.
    pub fn rules_sha256(&self) -> String {
        let OpenIdConfig { issuer, client_id, groups_claim, trusts_addresses, grants, .. } = &self.config;
        hex::encode(Sha256::digest(format!(
            "{:?}",
            (issuer, client_id, groups_claim, trusts_addresses, grants)
        )))
    }

    /// The provider's address to send the visitor to, and what to check its answer against.
    pub(super) async fn begin(&self, next: &str) -> Result<(String, Attempt), String> {
        let client = self.client().await.map_err(|error| self.failure(&*error))?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(self.config.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let attempt = Attempt {
            state: state.into_secret(),
            nonce: nonce.secret().clone(),
            verifier: verifier.into_secret(),
            next: next.to_owned(),
        };
        Ok((url.into(), attempt))
    }

    /// Who the provider's `code` is for, with their role.
    pub(super) async fn finish(&self, attempt: Attempt, code: String) -> Result<v1::Token, String> {
        let identity = self.identify(attempt, code).await.map_err(|error| self.failure(&*error))?;
        person(&self.config.grants, &identity)
    }

    /// Logs `error` with its causes, and returns what to tell the visitor.
    fn failure(&self, error: &(dyn Error + 'static)) -> String {
        let causes = std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string);
        tracing::warn!(cause = ?Vec::from_iter(causes).join(": "), "a sign-in by OpenID Connect failed");
        format!(
            "signing in with {} failed; try again, and if it recurs the server's log says why",
            self.label()
        )
    }

    /// The provider's settings and keys are read for each sign-in, so a new key works at once.
    async fn client(&self) -> Outcome<Client> {
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), self).await?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic =
            methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let secret = Some(self.config.client_secret.clone())
            .filter(|secret| !secret.is_empty())
            .map(ClientSecret::new);
        Ok(CoreClient::from_provider_metadata(metadata, ClientId::new(self.config.client_id.clone()), secret)
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(self.redirect.clone()))
    }

    async fn identify(&self, attempt: Attempt, code: String) -> Outcome<Identity> {
        let client = self.client().await?;
        let exchange = client.exchange_code(AuthorizationCode::new(code))?;
        let exchange = exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier));
        let answer = exchange.request_async(self).await?;
        let token = answer.id_token().ok_or("the provider gave no ID token")?;
        let subject =
            token.claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce))?.subject().to_string();

        // The library has checked the token, and keeps only the standard claims of it.
        let encoded = token.to_string();
        let payload = BASE64_URL_SAFE_NO_PAD.decode(encoded.split('.').nth(1).unwrap_or_default())?;
        let mut sources: Vec<Value> = vec![serde_json::from_slice(&payload)?];
        let groups_claim = self.config.groups_claim.as_str();
        let is_incomplete = ["email", groups_claim].iter().any(|claim| sources[0].get(claim).is_none());
        if let Some(url) = client.user_info_url().filter(|_| is_incomplete) {
            let request = openidconnect::http::Request::get(url.as_str())
                .header("authorization", format!("Bearer {}", answer.access_token().secret()));
            let more =
                serde_json::from_slice::<Value>(self.fetch(request.body(Vec::new())?).await?.body()).ok();
            sources.extend(more.filter(|more| more.get("sub").and_then(Value::as_str) == Some(&subject)));
        }

        let groups = match sources.iter().find_map(|claims| claims.get(groups_claim)) {
            Some(Value::Array(groups)) => {
                groups.iter().filter_map(Value::as_str).map(str::to_owned).collect()
            }
            Some(Value::String(only)) => vec![only.clone()],
            _ => Vec::new(),
        };
        Ok(Identity {
            subject,
            address: sources.iter().find_map(|claims| self.trusted_address(claims)),
            groups,
        })
    }

    fn trusted_address(&self, claims: &Value) -> Option<String> {
        let is_trusted = match claims.get("email_verified") {
            // Some providers write it as text.
            Some(verified) => verified == true || verified == "true",
            None => self.config.trusts_addresses,
        };
        claims.get("email")?.as_str().filter(|_| is_trusted).map(str::to_ascii_lowercase)
    }

    async fn fetch(&self, request: HttpRequest) -> io::Result<HttpResponse> {
        let _call =
            self.calls.try_acquire().map_err(|_| io::Error::other("too many sign-ins are under way"))?;
        let request = reqwest::Request::try_from(request).map_err(io::Error::other)?;
        if !is_private(request.url()) {
            return Err(io::Error::other(format!("{} has no TLS", request.url())));
        }
        let mut answer = self.http.execute(request).await.map_err(io::Error::other)?;
        let mut response = HttpResponse::default();
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        while let Some(chunk) = answer.chunk().await.map_err(io::Error::other)? {
            response.body_mut().extend(chunk);
            if response.body().len() > ANSWER_BYTES_MAX {
                return Err(io::Error::other("the provider's answer is too long"));
            }
        }
        Ok(response)
    }
}

impl<'c> AsyncHttpClient<'c> for OpenId {
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.fetch(request))
    }
}
