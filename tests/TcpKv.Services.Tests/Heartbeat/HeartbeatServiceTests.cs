using System.Net;
using System.Text;
using System.Text.RegularExpressions;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Services.Heartbeat;
using static TcpKv.Services.Tests.Heartbeat.HeartbeatRequests;

namespace TcpKv.Services.Tests.Heartbeat;

public class HeartbeatServiceTests
{
    private const string Date = @"Date: \w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT\r\n";
    private const string ClosingReply = $@"^HTTP/1\.1 204 No Content\r\nConnection: close\r\n{Date}\r\n\z";

    private static readonly TimeSpan Moment = TimeSpan.FromMilliseconds(30);

    [Theory, EveryContender(Baseline = false)]
    public void Every_firmware_spelling_is_recorded_and_a_client_that_waits_for_the_close_gets_it(string contender)
    {
        using TestServer server = Start(contender);
        Assert.All(Accepted, request =>
        {
            Assert.Matches(ClosingReply, Exchange(server, request.Value));
            Assert.True(DevicesOf(server).Forget("1234"u8));
        });
    }

    [Theory, EveryContender(Baseline = false)]
    public void Every_refusal_names_its_cause_closes_in_order_and_records_nothing(string contender)
    {
        using TestServer server = Start(contender);
        Assert.All(Refused.Values, refused =>
        {
            string cause = Encoding.UTF8.GetString(refused.Refusal.Body);
            Assert.Matches(
                $@"(?s)^HTTP/1\.1 {(int)refused.Refusal.Status} \w.*Connection: close\r\n.*Content-Length: {cause.Length}\r\n{Date}\r\n{Regex.Escape(cause)}\z",
                Exchange(server, refused.Request));
        });

        Assert.Contains("\r\nAllow: PUT, POST\r\n", Exchange(server, "GET / HTTP/1.1\r\n\r\n"), StringComparison.Ordinal);
        Assert.StartsWith("HTTP/1.1 413", Exchange(server, Beat + "Content-Length: 300000\r\n\r\n" + new string('x', 300_000)), StringComparison.Ordinal);
        Assert.Equal((0, 0), DevicesOf(server).CountByStatus());
    }

    [Theory, EveryContender(Baseline = false)]
    public void A_request_may_come_a_header_or_a_byte_at_a_time(string contender)
    {
        using TestServer server = Start(contender);
        Peer byLines = server.Connect("Heartbeat");
        foreach (string line in (string[])["PUT / HTTP/1.1", "Host: hub", "Device-Id: 1234", ""])
        {
            Assert.True(byLines.IsSilentFor(Moment / 3));
            byLines.Send(line + "\r\n");
        }

        Peer byBytes = server.Connect("Heartbeat");
        byBytes.Trickle(Encoding.ASCII.GetBytes(Chunked + "2\r\n{}\r\n0\r\n\r\n"));

        Assert.Matches(ClosingReply, ReadToEnd(byLines));
        Assert.Matches(ClosingReply, ReadToEnd(byBytes));
    }

    [Theory, EveryContender(Baseline = false)]
    public void A_late_body_and_a_stray_line_end_after_it_cause_no_reset(string contender)
    {
        using TestServer server = Start(contender);
        Peer peer = server.Connect("Heartbeat");
        peer.Send(Beat + "Content-Length: 2\r\n\r\n");
        Assert.True(peer.IsSilentFor(Moment));
        peer.Send("{}");
        Assert.False(peer.IsSilentFor(Wait.Limit));

        // Had the server closed, it would answer the first of these with a reset, and a later one would fail.
        peer.Trickle("\r\n\r\n"u8);
        Assert.Matches(ClosingReply, ReadToEnd(peer));
    }

    [Theory, EveryContender(Baseline = false)]
    public void Expect_is_answered_before_the_body_and_an_unfinished_request_records_nothing(string contender)
    {
        using TestServer server = Start(contender);
        Peer[] peers = [server.Connect("Heartbeat"), server.Connect("Heartbeat")];
        foreach (Peer peer in peers)
        {
            peer.Send(Beat + "Content-Length: 2\r\nExpect: 100-continue\r\n\r\n");
            Assert.Equal(["HTTP/1.1 100 Continue", ""], [peer.ReceiveLine(), peer.ReceiveLine()]);
            peer.Send("{");
        }

        peers[0].HalfClose();
        Assert.Empty(peers[0].ReceiveToEnd());
        Assert.Null(DevicesOf(server).Find("1234"u8));
        peers[1].Send("}");
        Assert.Matches(ClosingReply, ReadToEnd(peers[1]));
    }

    [Theory, EveryContender(Baseline = false)]
    public void Keep_alive_follows_the_rules_of_HTTP(string contender)
    {
        using TestServer server = Start(contender, "--HeartbeatKeepAlive", "true");
        const string Old = "PUT / HTTP/1.0\r\nDevice-Id: 1\r\n";
        string[] ConnectionHeaders(string first) =>
        [
            .. Exchange(server, first + Beat + "Connection: close\r\n\r\n").Split("\r\n\r\n", StringSplitOptions.RemoveEmptyEntries)
                .Select(head => Regex.Match(head, @"^HTTP/1\.1 204 No Content\r\n(?:Connection: (.*)\r\n)?").Result("$1")),
        ];

        Assert.Equal(["", "", "close"], ConnectionHeaders(Beat + "Content-Length: 2\r\n\r\n{}\r\n" + Chunked + "0\r\n\r\n"));
        Assert.Equal(["keep-alive", "close"], ConnectionHeaders(Old + "Connection: Keep-Alive\r\n\r\n"));
        Assert.Equal(["close"], ConnectionHeaders(Old + "\r\n"));
        Assert.Equal(["close"], ConnectionHeaders(Beat + "Connection: TE, Close\r\n\r\n"));
        Assert.Equal(["close"], ConnectionHeaders(Beat + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"));
        Assert.Equal(["close"], ConnectionHeaders(Old + "Connection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"));
    }

    [Theory, EveryContender(false), EveryContender(true)]
    public async Task HttpClient_is_served_up_to_MaxDevices(string contender, bool keepAlive)
    {
        using TestServer server = Start(contender, "--MaxDevices", "1", "--HeartbeatKeepAlive", $"{keepAlive}");
        using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = new Uri($"http://{server.EndPoint("Heartbeat")}") };
        async Task<HttpStatusCode> SendAsync(HttpMethod method, string? id)
        {
            using var request = new HttpRequestMessage(method, "/any/target") { Content = method == HttpMethod.Post ? new StringContent("{}") : null };
            if (id is not null)
                request.Headers.Add("Device-Id", id);
            using HttpResponseMessage response = await client.SendAsync(request);
            Assert.NotNull(response.Headers.Date);
            if (response.IsSuccessStatusCode)
                Assert.Equal(!keepAlive, response.Headers.ConnectionClose ?? false);
            return response.StatusCode;
        }

        Assert.Equal(HttpStatusCode.BadRequest, await SendAsync(HttpMethod.Put, null));
        Assert.Equal(HttpStatusCode.BadRequest, await SendAsync(HttpMethod.Put, new string('x', 129)));
        Assert.Equal(HttpStatusCode.MethodNotAllowed, await SendAsync(HttpMethod.Get, "0"));
        Assert.Equal(HttpStatusCode.NoContent, await SendAsync(HttpMethod.Put, "1"));
        Assert.Equal(HttpStatusCode.ServiceUnavailable, await SendAsync(HttpMethod.Put, "2"));
        Assert.Equal(HttpStatusCode.NoContent, await SendAsync(HttpMethod.Post, "1"));
        Assert.Equal((1, 0), DevicesOf(server).CountByStatus());
    }

    private static TestServer Start(string contender, params string[] options) => TestServer.Start(contender, ["--HeartbeatPort", "0", .. options]);

    private static DeviceTable DevicesOf(TestServer server) => server.Services.GetRequiredService<DeviceTable>();

    private static string ReadToEnd(Peer peer) => Encoding.UTF8.GetString(peer.ReceiveToEnd());

    private static string Exchange(TestServer server, string request)
    {
        using Peer peer = server.Connect("Heartbeat");
        peer.Send(request);
        return ReadToEnd(peer);
    }
}
