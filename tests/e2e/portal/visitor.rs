//! Someone who opens the portal's pages and sends its forms, with no browser.

use regex::Regex;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;

use crate::support::Server;

pub(crate) struct Visitor {
    client: Client,
    home: String,
    /// The value of its cookie.
    pub(crate) secret: String,
}

pub(crate) struct Page {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) html: String,
}

pub(crate) type Fields = Vec<(String, String)>;

fn unescaped(html: &str) -> String {
    html.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

impl Page {
    /// What its main part says.
    pub(crate) fn text(&self) -> String {
        let main = self.html.split_once("<main").map_or("", |(_, main)| main);
        unescaped(&Regex::new("<[^>]*>").unwrap().replace_all(main, " ")).replace('\u{a0}', " ")
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The address, below the portal's home, of the first link that says `label`.
    #[track_caller]
    pub(crate) fn link(&self, label: &str) -> String {
        let pattern =
            Regex::new(&format!(r#"href="/portal/([^"]*)"[^>]*>(<bdi>)?{}"#, regex::escape(label))).unwrap();
        unescaped(
            &pattern.captures(&self.html).unwrap_or_else(|| panic!("no link {label} in {}", self.text()))[1],
        )
    }

    /// The inputs that have a value.
    pub(crate) fn fields(&self) -> Fields {
        let main = self.html.split_once("<main").map_or("", |(_, main)| main);
        let input = Regex::new(r#"<input [^>]*name="([^"]*)" value="([^"]*)""#).unwrap();
        input.captures_iter(main).map(|it| (it[1].to_owned(), unescaped(&it[2]))).collect()
    }

    /// The session that it sets.
    pub(crate) fn cookie(&self) -> String {
        self.header("set-cookie").trim_start_matches("gpuledger=").split(';').next().unwrap().to_owned()
    }
}

pub(crate) fn with(mut fields: Fields, more: &[(&str, &str)]) -> Fields {
    fields.extend(more.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
    fields
}

impl Visitor {
    pub(crate) fn new(server: &Server, secret: &str) -> Self {
        #[expect(deprecated, reason = "it is the provider that the binary uses")]
        let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(None)
            .redirect(reqwest::redirect::Policy::none());
        Self {
            client: client.build().unwrap(),
            home: format!("{}/portal/", server.url),
            secret: secret.trim().to_owned(),
        }
    }

    pub(crate) fn send(&self, mut request: RequestBuilder) -> Page {
        if !self.secret.is_empty() {
            request = request.header("cookie", format!("gpuledger={}", self.secret));
        }
        let answer = request.send().unwrap();
        Page {
            status: answer.status().as_u16(),
            headers: answer.headers().clone(),
            html: answer.text().unwrap(),
        }
    }

    fn url(&self, page: &str) -> String {
        format!("{}{}", self.home, page.trim_start_matches("/portal/"))
    }

    pub(crate) fn get(&self, page: &str) -> Page {
        self.send(self.client.get(self.url(page)))
    }

    pub(crate) fn head(&self, page: &str) -> Page {
        self.send(self.client.head(self.url(page)))
    }

    pub(crate) fn posting(&self, page: &str, fields: &Fields) -> RequestBuilder {
        let mut encoded = reqwest::Url::parse(&self.home).unwrap();
        encoded.query_pairs_mut().extend_pairs(fields);
        let route = page.split('?').next().unwrap();
        self.client.post(self.url(route)).body(encoded.query().unwrap().to_owned())
    }

    pub(crate) fn post(&self, page: &str, fields: &Fields) -> Page {
        self.send(self.posting(page, fields))
    }

    /// Fills in the form at `page`, and gives its review.
    #[track_caller]
    pub(crate) fn review(&self, page: &str, typed: &[(&str, &str)]) -> Page {
        let blank = self.get(page);
        assert_eq!(blank.status, 200, "{page}: {}", blank.text());
        self.post(page, &with(blank.fields(), typed))
    }

    /// The fields that confirm the form at `page`.
    #[track_caller]
    pub(crate) fn confirmation(&self, page: &str, typed: &[(&str, &str)]) -> Fields {
        let review = self.review(page, typed);
        assert_eq!(review.status, 200, "{page}: {}", review.text());
        with(review.fields(), &[("step", "confirm")])
    }

    /// Takes the form at `page` to its end, and gives the page that it leads to.
    #[track_caller]
    pub(crate) fn complete(&self, page: &str, typed: &[(&str, &str)]) -> Page {
        let done = self.post(page, &self.confirmation(page, typed));
        assert_eq!(done.status, 303, "{page}: {}", done.text());
        self.get(done.header("location"))
    }
}
