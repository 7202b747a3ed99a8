using Microsoft.Extensions.Caching.Distributed;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Diagnostics.HealthChecks;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Options;

namespace TcpKv.Client.Tests.Manual;

/// <summary>The code in docs/client.md.</summary>
public sealed class ClientCodeTests
{
    [Fact]
    public async Task First_steps()
    {
        using var server = TestServer.Start(Contenders.EventLoop, "--CoTcpPort", "0");
        string address = $"{server.EndPoint("CoTCP")}";

        using var client = new CoTcpClient(address);
        await client.SetAsync("greeting", "hello");
        string? text = await client.GetStringAsync("greeting");

        await client.SetAsync("photo", new byte[1_000_000]);
        byte[]? photo = await client.GetAsync("photo");
        bool wasThere = await client.DeleteAsync("photo");

        Assert.Equal(("hello", 1_000_000, true), (text, photo?.Length, wasThere));
    }

    [Fact]
    public void Cache_and_its_health_check_are_registered()
    {
        HostApplicationBuilder builder = Host.CreateEmptyApplicationBuilder(null);

        builder.Services.AddTcpKvCache("kv-1:7001,kv-2:7001", keyPrefix: "shop:");
        builder.Services.AddHealthChecks().AddTcpKvCacheCheck();

        using IHost host = builder.Build();
        Assert.Same(host.Services.GetRequiredService<IDistributedCache>(), host.Services.GetRequiredService<IBufferDistributedCache>());
        HealthCheckRegistration check = Assert.Single(host.Services.GetRequiredService<IOptions<HealthCheckServiceOptions>>().Value.Registrations);
        Assert.Equal(HealthStatus.Degraded, check.FailureStatus);
    }

    [Fact]
    public void Several_servers()
    {
        using var client = new CoTcpClient("a=kv-1:7001, b=kv-2:7001, c=kv-3:7001");
        ServerAddress home = client.ServerFor("user:1");

        Assert.Equal(client.Servers[new ShardMap(["a", "b", "c"]).IndexOf("user:1"u8)], home);
    }
}
