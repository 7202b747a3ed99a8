using System.Collections.Concurrent;
using System.Globalization;
using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.AspNetCore.Transport;

/// <summary>
/// The settings of each of Kestrel's endpoints. An entry of <c>TcpServer:Ports</c> finds its endpoint by its own
/// <c>EndPoint</c>, or else by its name: a port's number, or a name in <c>Kestrel:Endpoints</c>.
/// </summary>
internal sealed class EndpointOptions(TransportSettings settings, IServiceProvider services)
{
    // Kestrel and the application have time-outs of their own.
    private static readonly ListenerOptions Defaults = new()
    {
        Name = TransportListener.Name,
        IdleTimeoutSeconds = 0,
        FrameTimeoutSeconds = 0,
        SendTimeoutSeconds = 0,
        FinishTimeoutSeconds = 0,
    };

    private readonly ConcurrentDictionary<string, PortConfiguration> _used = new();

    /// <summary>The entries that have found an endpoint so far.</summary>
    public IReadOnlyDictionary<string, PortConfiguration> Used => _used;

    /// <summary>Whether the application also has a <see cref="TcpServer"/> of its own, which reads the same section.</summary>
    public bool SharesSection => services.GetService<IServiceProviderIsService>()?.IsService(typeof(TcpServer)) == true;

    /// <exception cref="TcpServerStartException">An entry names no endpoint, or sets what is Kestrel's to set.</exception>
    public ListenerOptions Of(EndPoint endPoint)
    {
        ListenerOptions options = Defaults;
        foreach ((string name, PortConfiguration port) in settings.Engine.Ports)
        {
            if (AddressOf(name, port) is not { } address || !Matches(address, endPoint)) continue;

            _used[name] = port;
            options = port.Override(ListenAddress.Off, options with { Name = name }).Options with { Name = Defaults.Name };
            if (options with { TrustedProxies = null, MaxConnectionsPerAddress = null, HandshakeTimeoutSeconds = null } != Defaults)
                throw Refusal($"TcpServer:Ports:{name} is Kestrel's endpoint, and takes only TrustedProxies, MaxConnectionsPerAddress and HandshakeTimeoutSeconds.");
        }
        return options;
    }

    /// <summary>
    /// Checks an endpoint that Kestrel's own transport will serve. Ignoring <c>TrustedProxies</c> would break every connection from
    /// the proxy. Ignoring <c>MaxConnectionsPerAddress</c> would leave a limit off, which is allowed only so that TcpKv can be turned off.
    /// </summary>
    /// <exception cref="TcpServerStartException">It has one of those two.</exception>
    public void RequireNoLimits(EndPoint endPoint, string whyNotOurs)
    {
        ListenerOptions options = Of(endPoint);
        bool hasProxies = !string.IsNullOrEmpty(options.TrustedProxies ?? settings.Engine.TrustedProxies);
        bool hasAddressLimit = (options.MaxConnectionsPerAddress ?? settings.Engine.MaxConnectionsPerAddress) > 0;
        string name = endPoint is FileHandleEndPoint handle ? $"The handle {handle.FileHandle}" : $"{endPoint}";
        if (settings.WhyOff is null && (hasProxies || hasAddressLimit))
        {
            throw Refusal($"{name} stays on Kestrel's own transport, since {whyNotOurs}, and that has no TrustedProxies or "
                + "MaxConnectionsPerAddress. Remove them, or set them only for other endpoints in TcpServer:Ports.");
        }
        if (hasProxies)
        {
            throw Refusal($"{name} has TrustedProxies, but TcpKv is off, since {settings.WhyOff}, and Kestrel's own sockets can't read a PROXY header. "
                + "Stop the proxy from sending it and remove TrustedProxies, or leave TcpKv on with TcpServer:Model=EventLoop and "
                + "TcpServer:Dispatch=ThreadPool, which uses the runtime's sockets and the thread pool as Kestrel does.");
        }
    }

    private static TcpServerStartException Refusal(string message)
    {
        StartReport.Refused(message);
        return new TcpServerStartException(message);
    }

    private static bool Matches(string address, EndPoint endPoint) => endPoint switch
    {
        IPEndPoint ip => address == ip.Port.ToString(CultureInfo.InvariantCulture)
            || address.Equals($"localhost:{ip.Port}", StringComparison.OrdinalIgnoreCase)
            || (IPEndPoint.TryParse(address, out IPEndPoint? named) && named.Equals(ip)),
        UnixDomainSocketEndPoint => address == ListenAddress.Describe(endPoint),
        _ => false,
    };

    /// <summary>Null for a port of the application's own <see cref="TcpServer"/>, which shares the section.</summary>
    private string? AddressOf(string name, PortConfiguration port)
    {
        if (!string.IsNullOrEmpty(port.EndPoint)) return port.EndPoint;
        if (ushort.TryParse(name, CultureInfo.InvariantCulture, out ushort number)) return $"{number}";
        if (services.GetService<IConfiguration>()?[$"Kestrel:Endpoints:{name}:Url"] is { } url)
        {
            var address = BindingAddress.Parse(url);
            return address.IsUnixPipe ? $"unix:{address.UnixPipePath}" : $"{address.Port}";
        }
        return SharesSection
            ? null
            : throw Refusal($"TcpServer:Ports:{name} names no endpoint. Use a port's number or a name in Kestrel:Endpoints, or give its EndPoint.");
    }
}
