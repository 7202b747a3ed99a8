using System.IO.Pipelines;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>The usual Kestrel read loop: every frame of a read is handled, and the replies leave in one flush.</summary>
internal sealed class KestrelHandler(KestrelModel model, Listener listener) : ConnectionHandler
{
    // ConnectionClosed is left alone: Kestrel signals it on the peer's FIN, when replies may still be owed.
    public override async Task OnConnectedAsync(ConnectionContext connection)
    {
        PipeReader input = connection.Transport.Input;
        var core = new KestrelConnection(model, listener, connection);
        try
        {
            Task<bool> shouldRead = core.Begin();
            while (await shouldRead)
            {
                ReadResult read = await input.ReadAsync();
                shouldRead = core.Consume(read, out long used);
                input.AdvanceTo(read.Buffer.GetPosition(used));
            }
        }
        catch (Exception error) when (error is IOException or SocketException or OperationCanceledException or ObjectDisposedException)
        {
            core.OnConnectionLost();
        }
    }
}
