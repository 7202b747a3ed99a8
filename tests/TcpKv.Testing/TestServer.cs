using System.Collections;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using TcpKv.KestrelBaseline;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;

namespace TcpKv.Testing;

/// <summary>The real server or baseline, on free ports, in the test's own process.</summary>
public sealed class TestServer : RunningServer
{
    private readonly IHost _host;
    private readonly Lazy<Task> _stopped;

    private TestServer(string contender, Action<IServiceCollection> replace, string[] options)
    {
        ServerEdition edition = Contenders.IsBaseline(contender) ? Baseline.Edition : ServerEdition.Standard;
        var parsed = ParsedOptions.Parse([.. Contenders.OptionsFor(contender), .. options], new Hashtable(), edition);
        HostApplicationBuilder builder = ServerHost.CreateBuilder(parsed);
        builder.Services.AddSingleton<IHostLifetime, OwnedLifetime>();
        builder.Logging.AddProvider(new LineLogger(Record));
        replace(builder.Services);
        _host = builder.Build();
        _stopped = new(() => Task.Run(() => _host.StopAsync()));
    }

    public IServiceProvider Services => _host.Services;

    public static TestServer Start(string contender, params string[] options) => Start(contender, _ => { }, options);

    /// <param name="contender">See <see cref="Contenders"/>.</param>
    /// <param name="replace">Runs last, so that it can put a fake clock or disk in place of the real one.</param>
    /// <param name="options">As on the command line.</param>
    public static TestServer Start(string contender, Action<IServiceCollection> replace, params string[] options)
    {
        var server = new TestServer(contender, replace, options);
        try
        {
            Wait.For(() => server._host.StartAsync());
            return server;
        }
        catch
        {
            server._host.Dispose();
            throw;
        }
    }

    /// <summary>Begins the drain that SIGTERM would.</summary>
    public Task StopAsync() => _stopped.Value;

    public void Stop() => Wait.For(StopAsync);

    protected override void Release()
    {
        Stop();
        _host.Dispose();
    }
}
