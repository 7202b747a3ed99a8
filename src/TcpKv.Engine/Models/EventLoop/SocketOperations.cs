using System.Net.Sockets;

namespace TcpKv.Engine.Models.EventLoop;

/// <summary>What one connection borrows for its life: a receive with its buffer, and a send if it ever has to wait for one.</summary>
internal sealed class SocketOperations : IDisposable
{
    private SocketAsyncEventArgs? _send;

    public SocketOperations() => Receive.Completed += (_, _) => Owner!.OnReceived();

    public EventLoopConnection? Owner { get; set; }

    public SocketAsyncEventArgs Receive { get; } = new(unsafeSuppressExecutionContextFlow: true);

    public SocketAsyncEventArgs Send => _send ??= CreateSend();

    public ReceiveBuffer Buffer { get; } = new();

    public void Dispose()
    {
        Receive.Dispose();
        _send?.Dispose();
    }

    private SocketAsyncEventArgs CreateSend()
    {
        var send = new SocketAsyncEventArgs(unsafeSuppressExecutionContextFlow: true);
        send.Completed += (_, _) => Owner!.OnSent();
        return send;
    }
}
