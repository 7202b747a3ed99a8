using System.Net;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Services.Heartbeat;
using TcpKv.Services.Options;

namespace TcpKv.Services.Hosting;

/// <summary>Logs the options in force. It starts after the engine, which alone knows what <c>Auto</c> has picked.</summary>
internal sealed partial class StartupLog(ParsedOptions parsed, TcpServer server, ILogger<StartupLog> logger) : IHostedService
{
    public Task StartAsync(CancellationToken cancellationToken)
    {
        IoModel model = parsed.Edition.FixedModel ?? server.Model;
        string contender = parsed.Edition.FixedModel is null ? model.ToString() : parsed.Edition.Name;
        foreach (Option option in parsed.Given.Where(option => !option.IsUsedBy(model)))
            LogUnused(option.Name, contender);
        if (parsed.ForeignVariables.Count > 0)
            LogForeignVariables(parsed.ForeignVariables);
        WarnIfMemoryIsOverbooked(parsed.Options);
        WarnOfOpenPorts(parsed.Options);

        string inForce = string.Join(' ', OptionsInForce(model));
        LogOptions(inForce);
        return Task.CompletedTask;
    }

    public Task StopAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    private IEnumerable<string> OptionsInForce(IoModel model) =>
        from option in OptionTable.All
        where option.IsUsedBy(model)
        let value = option.Show(parsed.Options)
        where value is not null
        select $"{option.Name}={value}";

    private void WarnOfOpenPorts(ServerOptions options)
    {
        foreach (ServicePortName port in Enum.GetValues<ServicePortName>())
        {
            if (options.AddressOf(port).ReachesBeyondLoopback(options.Engine.Address) && !options.Security.Authenticates(port))
                LogOpenPort(port.ToString(), port == ServicePortName.HeartbeatPort ? "TlsClientCa or HeartbeatTokenFile" : "TlsClientCa");
        }
        if (options.AdminPort is not null && !IPAddress.IsLoopback(options.AdminAddress) && options.Security.AdminToken is null)
            LogOpenPort(nameof(options.AdminPort), "AdminTokenFile");
    }

    private void WarnIfMemoryIsOverbooked(ServerOptions options)
    {
        long storeMb = options.HasStore ? options.MaxMemoryMb : 0;
        long devicesMb = options.HeartbeatPort.IsOff ? 0 : options.MaxDevices * DeviceTable.MaxBytesPerDevice / AvailableMemory.Mb;
        long boundsMb = storeMb + devicesMb + options.Engine.MaxBufferMb.GetValueOrDefault();
        long availableMb = options.Memory.Bytes / AvailableMemory.Mb;
        if (boundsMb > availableMb)
            LogOverbooked(boundsMb, availableMb);
    }

    [LoggerMessage(LogLevel.Information, "Options: {Options}")]
    private partial void LogOptions(string options);

    [LoggerMessage(LogLevel.Warning, "{Option} is ignored: {Model} has no use for it")]
    private partial void LogUnused(string option, string model);

    [LoggerMessage(LogLevel.Warning, "These variables set no option, and are ignored: {Variables}")]
    private partial void LogForeignVariables(IReadOnlyList<string> variables);

    [LoggerMessage(LogLevel.Warning, "MaxMemoryMb, MaxBufferMb and MaxDevices allow {BoundsMb} MB, and {AvailableMb} MB are available: clients could use up the memory")]
    private partial void LogOverbooked(long boundsMb, long availableMb);

    [LoggerMessage(LogLevel.Warning, "{Port} is open beyond loopback with no authentication: whoever reaches it can use it. See {Remedy}")]
    private partial void LogOpenPort(string port, string remedy);
}
