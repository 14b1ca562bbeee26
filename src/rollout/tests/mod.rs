mod requests;
mod support;
mod transitions;
