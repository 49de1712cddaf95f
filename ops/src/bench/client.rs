//! The least HTTP client that will do, because the load shares its cores with what it measures.

use std::io::Write;

use anyhow::{Context, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::workload::Request;

pub struct Client {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Client {
    pub async fn connect(port: u16) -> std::io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::with_capacity(16 * 1024) })
    }

    /// The body of a 200 reply on a connection of its own.
    pub async fn get(port: u16, path: &str) -> anyhow::Result<String> {
        let request = Request { method: "GET", path: path.into(), ..Request::default() };
        let mut client = Self::connect(port).await?;
        let (status, body) = client.send(&request, "").await?;
        ensure!(status == 200, "{path} answered {status}");
        Ok(body.into())
    }

    /// Gives the status and the body.
    pub async fn send(&mut self, request: &Request, query: &str) -> anyhow::Result<(u16, &str)> {
        let Request { method, path, body, .. } = request;
        self.buffer.clear();
        write!(self.buffer, "{method} {path}{query} HTTP/1.1\r\nhost: localhost\r\n")?;
        if !body.is_empty() {
            write!(self.buffer, "content-type: application/json\r\ncontent-length: {}\r\n", body.len())?;
        }
        write!(self.buffer, "\r\n{body}")?;
        self.stream.write_all(&self.buffer).await?;

        self.buffer.clear();
        loop {
            ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the server closed the connection");
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut reply = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(start) = reply.parse(&self.buffer)? else { continue };
            let length = reply.headers.iter().find(|header| header.name == "content-length");
            let length: usize = str::from_utf8(length.context("a reply has no length")?.value)?.parse()?;
            let status = reply.code.unwrap_or_default();
            if self.buffer.len() >= start + length {
                return Ok((status, str::from_utf8(&self.buffer[start..])?));
            }
        }
    }
}
