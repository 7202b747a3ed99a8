using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.Options;
using TcpKv.AspNetCore.Pipes;
using TcpKv.Engine;
using TcpKv.Engine.Hosting;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.MultiLoop;

namespace TcpKv.AspNetCore.Transport;

/// <summary>The <c>TcpServer</c> section and the application's <see cref="SocketTransportOptions"/>, with each <c>Auto</c> settled.</summary>
internal sealed class TransportSettings
{
    public TransportSettings(IOptions<TcpServerOptions> engine, IOptions<SocketTransportOptions> sockets)
    {
        Engine = TcpServerSection.Checked(engine);
        Sockets = sockets.Value;
        Input = Thresholds.From(Sockets.MaxReadBufferSize);
        Output = Thresholds.From(Sockets.MaxWriteBufferSize);

        WhyOff = WhyOffWith(Engine);
        if (WhyOff is not null) Engine.Model = IoModel.Kestrel;
        if (!Engine.Enabled) Engine.InlineCompletions = false;

        // A ring is tied to its thread, and replies leave by plain sends, so it has nothing to gain here.
        if (Engine.Model == IoModel.Auto && Libc.IsSupportedLinux) Engine.Model = IoModel.MultiLoop;

        if (Engine.Dispatch == Dispatch.Auto && Engine.Model != IoModel.MultiLoop)
            Engine.Dispatch = Sockets.UnsafePreferInlineScheduling && Engine.Model != IoModel.Kestrel ? Dispatch.Inline : Dispatch.ThreadPool;
        if (Engine.Dispatch == Dispatch.Auto) Engine.Loops ??= SharedEpollLoop.DefaultCount;
    }

    public TcpServerOptions Engine { get; }

    public SocketTransportOptions Sockets { get; }

    /// <summary>Why Kestrel's sockets stay, or null if TcpKv is on. While it is off, the model is <see cref="IoModel.Kestrel"/>.</summary>
    public string? WhyOff { get; }

    /// <summary>Whether the application makes its own listening sockets, perhaps of a kind that the engine can't serve.</summary>
    public bool HasOwnListenSockets => Sockets.CreateBoundListenSocket != new SocketTransportOptions().CreateBoundListenSocket;

    /// <summary><see cref="Dispatch.Auto"/> only on <see cref="IoModel.MultiLoop"/>, whose loops several threads can share.</summary>
    public Dispatch Dispatch => Engine.Model == IoModel.Kestrel ? Dispatch.ThreadPool : Engine.Dispatch;

    public Thresholds Input { get; }

    public Thresholds Output { get; }

    /// <summary>Kestrel's switch that turns every abort into an orderly close.</summary>
    public bool FinOnError { get; set; } = AppContext.TryGetSwitch("Microsoft.AspNetCore.Server.Kestrel.FinOnError", out bool isOn) && isOn;

    /// <summary>Decides whether TcpKv is on, which it is if this returns null. Nothing else decides that.</summary>
    public static string? WhyOffWith(TcpServerOptions options) => options switch
    {
        { Enabled: false } => "TcpServer:Enabled is false",
        { Model: IoModel.Kestrel } => "TcpServer:Model is Kestrel",
        { Model: IoModel.Auto } when !Libc.IsSupportedLinux && !NeedsEngine(options) => "its loops need Linux on x64 or arm64, and no setting needs the engine",
        _ => null,
    };

    private static bool NeedsEngine(TcpServerOptions options) =>
        options.Dispatch == Dispatch.Inline || !string.IsNullOrEmpty(options.TrustedProxies) || options.Ports.Count > 0
        || (options.MaxConnectionsPerAddress ?? options.MaxConnections ?? options.MaxBufferMb) is not null;
}
