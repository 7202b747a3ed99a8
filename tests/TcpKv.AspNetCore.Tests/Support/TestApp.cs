using System.Collections.Concurrent;
using System.Net;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;
using TcpKv.AspNetCore.Pipes;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>An ASP.NET Core app with <c>UseTcpKv()</c>, set up through configuration as a user's is. It closes the peers that it made.</summary>
internal sealed class TestApp : IDisposable
{
    private readonly ConcurrentQueue<Peer> _peers = new();
    private ListenOptions? _port;
    private volatile InputPipe? _latestInput;
    private WebApplication? _app;

    // Tests block pool threads on sockets whose other end needs the pool too.
    static TestApp()
    {
        // A run that is meant for another runtime mustn't pass on the usual one.
        if (Environment.GetEnvironmentVariable("TCPKVTEST_REQUIRE_RUNTIME") is { } major) Assert.Equal(major, $"{Environment.Version.Major}");
        ThreadPool.SetMinThreads(80, 80);
        BlockPool.PoisonsReturnedBlocks = true;
    }

    /// <param name="transport">A model, and after spaces a dispatch and a number of loops.</param>
    /// <param name="settings">More of the TcpServer section, as <c>Name=value</c>.</param>
    public TestApp(string transport, params string[] settings)
    {
        string[] choice = [.. transport.Split(' ').Zip(["Model", "Dispatch", "Loops"], (value, name) => $"{name}={value}")];
        Builder.Configuration.AddCommandLine([.. choice.Prepend("Loops=2").Concat(settings).Select(setting => $"TcpServer:{setting}")]);
        Builder.WebHost.UseKestrelCore().UseKestrelHttpsConfiguration().UseTcpKv();
        Builder.Services.AddRouting();
        Builder.Logging.AddProvider(Log).AddFilter("Microsoft", LogLevel.Warning);
    }

    public WebApplicationBuilder Builder { get; } = WebApplication.CreateEmptyBuilder(new());

    public LogLines Log { get; } = new();

    public WebApplication App => _app ??= Builder.Build();

    /// <summary>The first port that was added.</summary>
    public IPEndPoint EndPoint => new(IPAddress.Loopback, _port!.IPEndPoint!.Port);

    public Uri Url(string path = "/", string scheme = "http") => new($"{scheme}://{EndPoint}{path}");

    public TestApp Listen(Action<ListenOptions>? configure = null, EndPoint? endPoint = null)
    {
        Builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(endPoint ?? new IPEndPoint(IPAddress.Loopback, 0), port =>
        {
            _port ??= port;
            port.Use(next => connection =>
            {
                _latestInput = connection.Transport.Input as InputPipe;
                return next(connection);
            });
            configure?.Invoke(port);
        }));
        return this;
    }

    public TestApp Start(Action<WebApplication>? map = null)
    {
        map?.Invoke(App);
        Task.Run(() => App.StartAsync()).Done();
        return this;
    }

    public Task StopAsync(CancellationToken cutShort = default) => Task.Run(() => App.StopAsync(cutShort), CancellationToken.None);

    public Peer Connect(IPEndPoint? endPoint = null)
    {
        var peer = new Peer(endPoint ?? EndPoint);
        _peers.Enqueue(peer);
        return peer;
    }

    /// <summary>Waits until the application awaits input on the latest connection, so that the dispatch decides where it resumes.</summary>
    public void WaitUntilReading() => Wait.Until(() => _latestInput is { } input && WaiterOf(input).IsAwaited, "the application to await input");

    public void Dispose()
    {
        while (_peers.TryDequeue(out Peer? peer)) peer.Dispose();
        if (_app is null) return;

        StopAsync(new CancellationToken(canceled: true)).Done();
        Task.Run(() => _app.DisposeAsync().AsTask()).Done();
    }

    [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_waiter")]
    private static extern ref Waiter WaiterOf(InputPipe input);
}
