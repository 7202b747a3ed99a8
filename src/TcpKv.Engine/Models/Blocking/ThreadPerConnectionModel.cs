using TcpKv.Engine.Core;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>A dedicated thread for each connection.</summary>
internal sealed class ThreadPerConnectionModel(ServerContext server) : BlockingModel(server)
{
    protected override void Accept(Listener listener)
    {
        while (listener.IsAccepting)
        {
            if (listener.AcceptAndAdmit() is not { } socket) continue;
            if (TryStartThread(new BlockingConnection(this, listener, socket).Serve, "TcpKv connection", Server.Options.MaxThreads)) continue;

            Server.Admission.Release();
            Server.Admission.Refuse("MaxThreads, or the system's limit on threads, is reached");
            socket.Dispose();
        }
    }
}
