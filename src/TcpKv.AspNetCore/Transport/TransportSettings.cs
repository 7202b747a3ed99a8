using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.Options;
using TcpKv.Engine;
using TcpKv.Engine.Hosting;

namespace TcpKv.AspNetCore.Transport;

/// <summary>The <c>TcpServer</c> section, and the two buffer limits that the application may have set for Kestrel's sockets.</summary>
internal sealed class TransportSettings(IOptions<TcpServerOptions> engine, IOptions<SocketTransportOptions> sockets)
{
    public TcpServerOptions Engine { get; } = TcpServerSection.Checked(engine);

    /// <summary>Whether the application makes its own listening sockets, perhaps with options that ours would lack.</summary>
    public bool HasOwnListenSockets { get; } =
        sockets.Value.CreateBoundListenSocket != new SocketTransportOptions().CreateBoundListenSocket;

    public Dispatch Dispatch => Engine.Dispatch;

    public bool RunsOnLoops => Engine.Model != IoModel.Kestrel && Dispatch == Dispatch.Inline;

    public int MaxReadBytes { get; } = Limit(sockets.Value.MaxReadBufferSize);

    public int MaxWriteBytes { get; } = Limit(sockets.Value.MaxWriteBufferSize);

    private static int Limit(long? bytes) => bytes is > 0 and < int.MaxValue ? (int)bytes : int.MaxValue;
}
