using System.Buffers;
using System.Net;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Caching.Distributed;
using Microsoft.Extensions.Caching.Hybrid;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Diagnostics.HealthChecks;
using Microsoft.Extensions.Time.Testing;

namespace TcpKv.Client.Tests.Caching;

public sealed class CacheTests : IDisposable
{
    private readonly TempFolder _folder = new();
    private readonly FakeTimeProvider _time = new();
    private readonly TestServer[] _servers;

    public CacheTests() => _servers =
    [
        .. Enumerable.Range(0, 2).Select(_ => TestServer.Start(
            Contenders.EventLoop,
            services => services.AddSingleton<TimeProvider>(_time),
            [.. TestAuthority.Shared.ServerOptions(_folder), "--CoTcpPort", "0", "--AdminPort", "0"])),
    ];

    [Fact]
    public async Task Keys_of_any_length_stay_apart_and_spread_over_the_servers()
    {
        using ServiceProvider services = Add(new ServiceCollection()).BuildServiceProvider();
        var cache = services.GetRequiredService<IBufferDistributedCache>();
        string[] keys = ["", "\uD800", "\uD801", "\uFFFD", new('é', 127), .. Enumerable.Range(250, 30).Select(length => new string('k', length))];

        foreach ((int index, string key) in keys.Index())
            await cache.SetAsync(key, new ReadOnlySequence<byte>(new byte[index]), new());

        Assert.Equal(Enumerable.Range(0, keys.Length), keys.Select(key => cache.Get(key)!.Length));
        cache.Remove(keys[^1]);
        Assert.False(await cache.TryGetAsync(keys[^1], new ArrayBufferWriter<byte>()));
        Assert.All(_servers, server => Assert.True(server.Metric("tcpkv_store_hits_total") > 0));
    }

    [Fact]
    public async Task A_refresh_renews_the_sliding_time_but_not_the_lifetime()
    {
        using ServiceProvider services = Add(new ServiceCollection()).BuildServiceProvider();
        var cache = services.GetRequiredService<IDistributedCache>();
        var expiry = new DistributedCacheEntryOptions { SlidingExpiration = TimeSpan.FromMinutes(10), AbsoluteExpirationRelativeToNow = TimeSpan.FromMinutes(20) };
        await cache.SetStringAsync("used", "a", expiry);
        await cache.SetStringAsync("idle", "b", expiry);

        _time.Advance(TimeSpan.FromMinutes(8));
        await cache.RefreshAsync("used");
        _time.Advance(TimeSpan.FromMinutes(8));
        Assert.Equal(("a", null), (await cache.GetStringAsync("used"), await cache.GetStringAsync("idle")));

        _time.Advance(TimeSpan.FromMinutes(5));
        Assert.Null(await cache.GetStringAsync("used"));
    }

    [Fact]
    public async Task An_ASP_NET_session_lasts_while_it_is_used_and_then_expires()
    {
        WebApplicationBuilder builder = WebApplication.CreateEmptyBuilder(new());
        builder.WebHost.UseKestrelCore().ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));
        Add(builder.Services).AddSession(session => session.IdleTimeout = TimeSpan.FromMinutes(20));
        Microsoft.AspNetCore.DataProtection.DataProtectionBuilderExtensions.UseEphemeralDataProtectionProvider(builder.Services.AddDataProtection());
        await using WebApplication app = builder.Build();
        app.UseSession().Run(async context =>
        {
            await context.Session.LoadAsync();
            int visits = context.Session.GetInt32("visits") + 1 ?? 1;
            context.Session.SetInt32("visits", visits);
            await context.Session.CommitAsync();
            await context.Response.WriteAsync($"{visits}");
        });
        await app.StartAsync();
        using var browser = new HttpClient(new SocketsHttpHandler { UseProxy = false });

        List<string> seen = [];
        foreach (int minutes in (int[])[0, 15, 15, 25])
        {
            _time.Advance(TimeSpan.FromMinutes(minutes));
            seen.Add(await browser.GetStringAsync(app.Urls.Single()));
        }

        Assert.Equal(["1", "2", "3", "1"], seen);
    }

    [Fact]
    public async Task HybridCache_in_one_process_finds_what_another_computed()
    {
        using ServiceProvider first = Add(new ServiceCollection().AddHybridCache().Services).BuildServiceProvider();
        using ServiceProvider second = Add(new ServiceCollection().AddHybridCache().Services).BuildServiceProvider();

        await first.GetRequiredService<HybridCache>().SetAsync("answer", "computed once");

        Assert.Equal("computed once", await second.GetRequiredService<HybridCache>().GetOrCreateAsync("answer", _ => ValueTask.FromResult("again")));
    }

    [Theory, InlineData(null, HealthStatus.Degraded), InlineData(HealthStatus.Unhealthy, HealthStatus.Unhealthy)]
    public async Task A_server_that_has_gone_degrades_the_application_unless_it_asks_for_worse(HealthStatus? asked, HealthStatus expected)
    {
        using ServiceProvider services = Add(new ServiceCollection().AddLogging()).AddHealthChecks().AddTcpKvCacheCheck(asked).Services.BuildServiceProvider();
        var health = services.GetRequiredService<HealthCheckService>();
        Assert.Equal(HealthStatus.Healthy, (await health.CheckHealthAsync()).Status);

        _servers[1].Stop();

        Assert.Equal(expected, (await health.CheckHealthAsync()).Status);
    }

    public void Dispose()
    {
        Array.ForEach(_servers, server => server.Dispose());
        _folder.Dispose();
    }

    private IServiceCollection Add(IServiceCollection services) => services.AddTcpKvCache(
        string.Join(',', _servers.Select(server => server.EndPoint("CoTCP"))),
        new() { Tls = new() { Authorities = [TestAuthority.Shared.Root] }, Timeout = Wait.Limit, ConnectTimeout = Wait.Limit });
}
