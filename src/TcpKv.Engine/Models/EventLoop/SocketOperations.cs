using System.Net.Sockets;

namespace TcpKv.Engine.Models.EventLoop;

/// <summary>What one connection borrows for its life: a receive with its buffer, and a send.</summary>
internal sealed class SocketOperations : IDisposable
{
    public SocketOperations()
    {
        Receive.Completed += (_, _) => Owner!.OnReceived();
        Send.Completed += (_, _) => Owner!.OnSent();
    }

    public EventLoopConnection? Owner { get; set; }

    public SocketAsyncEventArgs Receive { get; } = new(unsafeSuppressExecutionContextFlow: true);

    public SocketAsyncEventArgs Send { get; } = new(unsafeSuppressExecutionContextFlow: true);

    public ReceiveBuffer Buffer { get; } = new();

    public void Dispose()
    {
        Receive.Dispose();
        Send.Dispose();
    }
}
