using System.Diagnostics.CodeAnalysis;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine.Hosting;

namespace TcpKv.Engine;

/// <summary>Adds ports to the host's <see cref="TcpServer"/>.</summary>
public sealed class TcpServerBuilder
{
    internal TcpServerBuilder(IServiceCollection services) => Services = services;

    internal IServiceCollection Services { get; }

    /// <summary>
    /// Serves a port with a new <typeparamref name="THandler"/> per connection. Its constructor's arguments are injected
    /// from the root provider: for scoped services, inject <see cref="IServiceScopeFactory"/>.
    /// </summary>
    /// <param name="port">The port, or 0 for any free one.</param>
    /// <param name="options">The port's settings; by default it is named after the handler.</param>
    public TcpServerBuilder Listen<[DynamicallyAccessedMembers(DynamicallyAccessedMemberTypes.PublicConstructors)] THandler>(
        int port, ListenerOptions? options = null)
        where THandler : FrameHandler
    {
        ObjectFactory<THandler> create = ActivatorUtilities.CreateFactory<THandler>([]);
        return Listen(port, provider => create(provider, null), options ?? new() { Name = typeof(THandler).Name });
    }

    /// <summary>Serves a port with the handlers that <paramref name="createHandler"/> makes, one per connection.</summary>
    /// <param name="port">The port, or 0 for any free one.</param>
    /// <param name="createHandler">It may be called by several threads at once.</param>
    /// <param name="options">The port's settings, or null for the defaults.</param>
    public TcpServerBuilder Listen(int port, Func<IServiceProvider, FrameHandler> createHandler, ListenerOptions? options = null)
    {
        ArgumentNullException.ThrowIfNull(createHandler);
        Services.AddSingleton(new PortRegistration(port, createHandler, options));
        return this;
    }
}
