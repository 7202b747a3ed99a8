using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Options;
using TcpKv.Engine;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Hosting;

namespace TcpKv.AspNetCore.Transport;

/// <summary>Once Kestrel has bound its endpoints, logs whether TcpKv is off, and warns about each setting that does nothing.</summary>
internal sealed class UnusedSettings(
    TransportSettings settings, EndpointOptions endpoints, IOptions<TcpServerOptions> given, ILoggerFactory loggers, IServiceProvider services) : IHostedService
{
    private const string NoProxies =
        "it bounds only the PROXY header, and no TrustedProxies are given. For TLS, set HttpsConnectionAdapterOptions.HandshakeTimeout";

    private static readonly TcpServerOptions Defaults = new();

    private static readonly Setting[] ReplacedByKestrel =
    [
        new(nameof(Defaults.Address), options => options.Address, "ASPNETCORE_URLS or Kestrel:Endpoints"),
        new(nameof(Defaults.IdleTimeoutSeconds), options => options.IdleTimeoutSeconds, "KestrelServerOptions.Limits.KeepAliveTimeout"),
        new(nameof(Defaults.FrameTimeoutSeconds), options => options.FrameTimeoutSeconds, "KestrelServerOptions.Limits.RequestHeadersTimeout and MinRequestBodyDataRate"),
        new(nameof(Defaults.SendTimeoutSeconds), options => options.SendTimeoutSeconds, "KestrelServerOptions.Limits.MinResponseDataRate"),
        new(nameof(Defaults.FinishTimeoutSeconds), options => options.FinishTimeoutSeconds, "HttpContext.RequestAborted, which fires at the client's FIN"),
        new(nameof(Defaults.DrainTimeoutSeconds), options => options.DrainTimeoutSeconds, "HostOptions.ShutdownTimeout"),
    ];

    private static readonly Setting[] Limits =
    [
        new(nameof(Defaults.MaxConnections), options => options.MaxConnections, "KestrelServerOptions.Limits.MaxConcurrentConnections"),
        new(nameof(Defaults.MaxConnectionsPerAddress), options => options.MaxConnectionsPerAddress, "a limit in your proxy or firewall"),
        new(nameof(Defaults.MaxBufferMb), options => options.MaxBufferMb, "SocketTransportOptions.MaxReadBufferSize and MaxWriteBufferSize, which bound each connection"),
    ];

    private static readonly (Setting Setting, IoModel[] Models)[] ForSomeModels =
    [
        (new(nameof(Defaults.InlineCompletions), options => options.InlineCompletions), [IoModel.EventLoop, IoModel.Kestrel]),
        (new(nameof(Defaults.SocketPooling), options => options.SocketPooling), [IoModel.EventLoop]),
        (new(nameof(Defaults.Loops), options => options.Loops), [IoModel.MultiLoop, IoModel.IoUring, IoModel.EventLoop]),
        (new(nameof(Defaults.Balancer), options => options.Balancer), [IoModel.MultiLoop, IoModel.IoUring]),
        (new(nameof(Defaults.SpinMicroseconds), options => options.SpinMicroseconds), [IoModel.MultiLoop, IoModel.IoUring]),
        (new(nameof(Defaults.MaxThreads), options => options.MaxThreads), [IoModel.ThreadPerConnection]),
    ];

    private readonly TransportLog _log = new(loggers);

    public Task StartAsync(CancellationToken cancellationToken)
    {
        services.GetService<IHostApplicationLifetime>()?.ApplicationStarted.Register(Report);
        return Task.CompletedTask;
    }

    public Task StopAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    private void Report()
    {
        if (settings.WhyOff is { } why) ReportOff(why);
        else ReportUnusedPorts();

        // A server from AddTcpServer shares the section, and has a use for these.
        if (endpoints.SharesSection) return;

        foreach (Setting setting in ReplacedByKestrel.Where(IsGiven))
            _log.SettingUnused(setting.Name, $"Kestrel decides that. Use {setting.Alternative}");

        // While TcpKv is off, its tuning is expected to stay in the configuration for when it is on again.
        if (settings.WhyOff is not null) return;

        IoModel model = settings.Engine.Model;
        foreach ((Setting setting, IoModel[] models) in ForSomeModels)
        {
            if (model != IoModel.Auto && !models.Contains(model) && IsGiven(setting))
                _log.SettingUnused(setting.Name, $"the model is {model}, and it is for {string.Join(" or ", models)}");
        }

        if (settings.Dispatch == Dispatch.Auto && settings.Engine.SpinMicroseconds > 0)
            _log.SettingUnused(nameof(Defaults.SpinMicroseconds), "the threads of Dispatch=Auto never spin, and it is for ThreadPool or Inline");

        bool hasProxies = !string.IsNullOrEmpty(settings.Engine.TrustedProxies) || endpoints.Used.Any(port => !string.IsNullOrEmpty(port.Value.TrustedProxies));
        if (!hasProxies && IsGiven(new(nameof(Defaults.HandshakeTimeoutSeconds), options => options.HandshakeTimeoutSeconds)))
            _log.SettingUnused(nameof(Defaults.HandshakeTimeoutSeconds), NoProxies);
    }

    private void ReportOff(string why)
    {
        _log.Off(why, SpinLimit.IsZero ? "off" : "on");
        foreach (Setting limit in Limits.Where(limit => limit.Read(given.Value) is not null))
            _log.LimitLifted(limit.Name, limit.Alternative);
        foreach ((string name, _) in endpoints.Used.Where(port => port.Value.MaxConnectionsPerAddress > 0))
            _log.LimitLifted($"{PortConfiguration.SectionName}:{name}:{Limits[1].Name}", Limits[1].Alternative);
        if (!settings.Engine.Enabled && settings.Engine.HasOwnBacklog)
            _log.LimitLifted(nameof(Defaults.Backlog), "SocketTransportOptions.Backlog");
    }

    private void ReportUnusedPorts()
    {
        foreach ((string name, PortConfiguration port) in settings.Engine.Ports)
        {
            string key = $"{PortConfiguration.SectionName}:{name}";
            if (!endpoints.Used.ContainsKey(name))
            {
                if (!endpoints.SharesSection) _log.SettingUnused(key, "Kestrel has no such endpoint. Add it to ASPNETCORE_URLS or Kestrel:Endpoints");
            }
            else if (port.HandshakeTimeoutSeconds is not null && string.IsNullOrEmpty(port.TrustedProxies ?? settings.Engine.TrustedProxies))
            {
                _log.SettingUnused($"{key}:{nameof(port.HandshakeTimeoutSeconds)}", NoProxies);
            }
        }
    }

    /// <summary>Code is seen to set it only if it changes the value. The configuration may also repeat the default.</summary>
    private bool IsGiven(Setting setting) =>
        !Equals(setting.Read(given.Value), setting.Read(Defaults))
        || !string.IsNullOrEmpty(services.GetService<IConfiguration>()?[$"{TcpServerSection.Name}:{setting.Name}"]);

    private sealed record Setting(string Name, Func<TcpServerOptions, object?> Read, string Alternative = "");
}
