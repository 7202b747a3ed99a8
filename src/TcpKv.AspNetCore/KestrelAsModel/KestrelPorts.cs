using System.Net;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>Has Kestrel serve ports that the engine has bound, with the same limits at the edge.</summary>
internal static class KestrelPorts
{
    /// <param name="host">It must have Kestrel.</param>
    /// <param name="server">Whose limits hold.</param>
    /// <param name="sockets">They are bound, and Kestrel takes them over.</param>
    /// <param name="serve">Adds what comes after the edge. Without it, that is HTTP.</param>
    public static void Add(IWebHostBuilder host, ServerContext server, IReadOnlyList<ListenSocket> sockets, Action<ListenOptions, Listener>? serve)
    {
        host.UseKestrelHttpsConfiguration();
        host.UseSockets(transport =>
        {
            transport.CreateBoundListenSocket = endPoint => SocketAt(endPoint).Socket;
            transport.Backlog = sockets[0].Listener.Tuning.Backlog;
            if (server.Options.InlineCompletions) SocketOptionsSetup.ApplyFastest(transport);
        });
        host.ConfigureServices(services => services.RemoveAll<IConnectionListenerFactory>().AddSingleton<IConnectionListenerFactory>(
            provider => new KestrelAdmission(
                ActivatorUtilities.CreateInstance<SocketTransportFactory>(provider), server.Admission, endPoint => SocketAt(endPoint).RemoveFile())));
        host.ConfigureKestrel(kestrel =>
        {
            foreach (ListenSocket socket in sockets)
            {
                kestrel.Listen(socket.EndPoint, port =>
                {
                    port.Protocols = HttpProtocols.Http1;
                    KestrelEdge.Add(port, socket.Listener);
                    serve?.Invoke(port, socket.Listener);
                });
            }
        });

        ListenSocket SocketAt(EndPoint endPoint) => sockets.First(socket => socket.EndPoint.Equals(endPoint));
    }
}
