//! A loopback HTTP server that returns configured responses and records the requests.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use ecs_roll::aws::AwsClient;
use serde_json::{Value, json};

use crate::moto::REGION;

#[derive(Clone)]
pub enum StubResponse {
    Http(u16, String),
    /// A 200 response whose body is shorter than its `content-length`.
    Truncated(String),
    /// A 200 response in CloudWatch's RPC v2 CBOR protocol.
    Cbor(Vec<u8>),
    Disconnect,
    NoResponse,
}

impl StubResponse {
    pub fn from_json(body: Value) -> StubResponse {
        StubResponse::Http(200, body.to_string())
    }

    pub fn from_json_error(status: u16, code: &str, message: &str) -> StubResponse {
        StubResponse::Http(status, json!({"__type": code, "message": message}).to_string())
    }

    /// Builds a response in the Query protocol of ELB, SNS and STS.
    pub fn from_xml(operation: &str, result_xml: &str) -> StubResponse {
        let result_xml = format!("<{operation}Result>{result_xml}</{operation}Result>");
        StubResponse::Http(200, format!("<{operation}Response>{result_xml}</{operation}Response>"))
    }

    pub fn from_xml_error(status: u16, code: &str, message: &str) -> StubResponse {
        let error_xml = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        StubResponse::Http(status, format!("<ErrorResponse>{error_xml}</ErrorResponse>"))
    }

    pub fn from_ec2_error(status: u16, code: &str, message: &str) -> StubResponse {
        let error_xml = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        StubResponse::Http(status, format!("<Response><Errors>{error_xml}</Errors></Response>"))
    }
}

#[derive(Clone, Debug)]
pub struct RecordedRequest {
    /// Keyed by lower-case header name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl RecordedRequest {
    pub fn is_operation(&self, operation: &str) -> bool {
        self.headers.get("x-amz-target").is_some_and(|target| target.ends_with(operation))
            || self.body.starts_with(&format!("Action={operation}&"))
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct StubServer {
    pub endpoint: String,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
}

impl StubServer {
    /// Returns `responses` in order, and then closes each further connection without a response.
    pub fn with_responses(responses: impl IntoIterator<Item = StubResponse>) -> StubServer {
        let mut responses = Vec::from_iter(responses).into_iter();
        StubServer::with_handler(move |_| responses.next().unwrap_or(StubResponse::Disconnect))
    }

    pub fn with_handler(
        mut handler: impl FnMut(&RecordedRequest) -> StubResponse + Send + 'static,
    ) -> StubServer {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let server = StubServer { endpoint, requests: Arc::default() };
        let requests = server.requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read_request(&stream) else { continue };
                let response = handler(&request);
                requests.lock().unwrap().push(request);
                let _ = write_response(&mut stream, response);
            }
        });
        server
    }

    pub fn create_client(&self) -> AwsClient {
        AwsClient::from_local_endpoint(&self.endpoint, REGION)
    }

    pub fn list_requests(&self) -> Vec<RecordedRequest> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Option<RecordedRequest> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().skip(1).map_while(Result::ok);
    let headers: BTreeMap<_, _> = lines
        .map_while(|line| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        })
        .collect();
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    Some(RecordedRequest { headers, body: String::from_utf8_lossy(&body).into_owned() })
}

fn write_response(stream: &mut TcpStream, response: StubResponse) -> std::io::Result<()> {
    let (status, content_length, body) = match response {
        StubResponse::Http(status, body) => (status, body.len(), body),
        StubResponse::Truncated(body) => (200, body.len() + 10, body),
        StubResponse::Cbor(body) => {
            let headers = "smithy-protocol: rpc-v2-cbor\r\nconnection: close";
            write!(
                stream,
                "HTTP/1.1 200 -\r\n{headers}\r\ncontent-length: {}\r\n\r\n",
                body.len()
            )?;
            return stream.write_all(&body);
        }
        StubResponse::Disconnect => return Ok(()),
        StubResponse::NoResponse => return stream.read_to_end(&mut Vec::new()).map(drop),
    };
    write!(
        stream,
        "HTTP/1.1 {status} -\r\ncontent-length: {content_length}\r\nconnection: close\r\n\r\n{body}"
    )
}
