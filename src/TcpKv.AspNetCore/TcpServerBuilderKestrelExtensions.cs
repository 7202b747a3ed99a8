using TcpKv.AspNetCore.KestrelAsModel;
using TcpKv.Engine;
using TcpKv.Engine.Hosting;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Lets a <see cref="FrameHandler"/> run on Kestrel, to compare the two.</summary>
public static class TcpServerBuilderKestrelExtensions
{
    /// <summary>Makes the model <see cref="IoModel.Kestrel"/> available. It is used only if the options name it.</summary>
    public static TcpServerBuilder AddKestrelModel(this TcpServerBuilder builder)
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Services.Configure<TcpServerOptions>(KestrelModel.Offer);
        return builder;
    }
}
