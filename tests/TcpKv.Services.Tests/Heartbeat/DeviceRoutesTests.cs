using System.Net;
using System.Text.Json.Nodes;
using Microsoft.Extensions.DependencyInjection;

namespace TcpKv.Services.Tests.Heartbeat;

public sealed class DeviceRoutesTests : IDisposable
{
    private readonly TwoClocks _time = new();
    private readonly TestServer _server;

    public DeviceRoutesTests() => _server = TestServer.Start(
        Contenders.EventLoop, services => services.AddSingleton<TimeProvider>(_time), "--HeartbeatPort", "0", "--AdminPort", "0", "--OfflineAfterSeconds", "10");

    public void Dispose() => _server.Dispose();

    [Fact]
    public async Task A_device_can_be_looked_up_and_forgotten()
    {
        Beat("1234");

        Assert.Equal("""{"id":"1234","lastSeen":"2030-01-02T03:04:05Z","online":true}""", await _server.Admin.GetStringAsync("/devices/1234"));
        Assert.Equal(HttpStatusCode.NotFound, (await _server.Admin.GetAsync("/devices/01234")).StatusCode);
        Assert.Equal(HttpStatusCode.NoContent, (await _server.Admin.DeleteAsync("/devices/1234")).StatusCode);
        Assert.Equal(HttpStatusCode.NotFound, (await _server.Admin.DeleteAsync("/devices/1234")).StatusCode);
        Assert.Equal(HttpStatusCode.NotFound, (await _server.Admin.GetAsync("/devices/1234")).StatusCode);
    }

    [Fact]
    public async Task Any_id_can_be_reached_and_stays_text()
    {
        string[] ids = ["a/b", "a%2Fb", "a%252Fb", "100%", "/", "a/../b", ".", "..", "a?b#c", "a+b", "\\", "\"'", "<script>alert(1)</script>", "/devices/x"];
        foreach (string id in ids)
            Beat(id);

        Assert.DoesNotContain('<', await _server.Admin.GetStringAsync("/devices"));
        foreach (string id in ids)
        {
            // Left to itself, the client would resolve "." and ".." before sending them.
            var address = new Uri($"{_server.Admin.BaseAddress}devices/{Uri.EscapeDataString(id)}", new UriCreationOptions { DangerousDisablePathAndQueryCanonicalization = true });
            Assert.Equal(id, (string?)JsonNode.Parse(await _server.Admin.GetStringAsync(address))!["id"]);
            Assert.Equal(HttpStatusCode.NoContent, (await _server.Admin.DeleteAsync(address)).StatusCode);
        }

        Assert.Empty(await ListAsync(""));
    }

    [Fact]
    public async Task Lists_and_metrics_tell_online_from_offline()
    {
        Array.ForEach(["a", "b", "c", "d", "e"], Beat);
        _time.Advance(TimeSpan.FromSeconds(10));
        Array.ForEach(["a", "b"], Beat);
        Beat("not valid");

        Assert.Equal(["a", "b"], await ListAsync("status=online"));
        Assert.Equal(["c", "d", "e"], await ListAsync("status=offline&limit=2"));
        Assert.Equal(["a", "b", "c", "d", "e"], await ListAsync("limit=1"));
        Assert.Equal(2, _server.Metric("tcpkv_heartbeat_devices", "status=\"online\""));
        Assert.Equal(3, _server.Metric("tcpkv_heartbeat_devices", "status=\"offline\""));
        Assert.Equal(1, _server.Metric("tcpkv_heartbeat_refusals_total", "code=\"400\""));
    }

    [Fact]
    public async Task A_bad_query_is_refused_by_name()
    {
        foreach (string query in (string[])["status=asleep", "limit=0", "limit=10001", "limit=ten", "cursor=zz", "cursor="])
        {
            using HttpResponseMessage response = await _server.Admin.GetAsync($"/devices?{query}");
            Assert.Equal(HttpStatusCode.BadRequest, response.StatusCode);
            Assert.StartsWith(query.Split('=')[0], await response.Content.ReadAsStringAsync(), StringComparison.Ordinal);
        }

        Assert.Equal("""{"devices":[],"next":null}""", await _server.Admin.GetStringAsync("/devices?cursor=ffffffffffffffff"));
    }

    private void Beat(string id)
    {
        using Peer peer = _server.Connect("Heartbeat");
        peer.Send($"PUT / HTTP/1.1\r\nDevice-Id: {id}\r\n\r\n");
        peer.ReceiveToEnd();
    }

    private async Task<IEnumerable<string?>> ListAsync(string query)
    {
        List<string?> ids = [];
        for (string? cursor = "0"; cursor is not null;)
        {
            JsonNode page = JsonNode.Parse(await _server.Admin.GetStringAsync($"/devices?{query}&cursor={cursor}"))!;
            ids.AddRange(page["devices"]!.AsArray().Select(device => (string?)device!["id"]));
            cursor = (string?)page["next"];
        }

        return ids.Order();
    }
}
