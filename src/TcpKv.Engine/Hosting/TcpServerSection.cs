using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.Options;
using TcpKv.Engine.Edge;

namespace TcpKv.Engine.Hosting;

/// <summary>Reads the configuration section <c>TcpServer</c>.</summary>
internal sealed class TcpServerSection(IConfiguration? configuration = null) : IConfigureOptions<TcpServerOptions>
{
    public const string Name = "TcpServer";

    /// <summary>The options as checked, with a mistake reported under the section's name.</summary>
    /// <exception cref="TcpServerStartException">A setting is unknown or out of range.</exception>
    public static TcpServerOptions Checked(IOptions<TcpServerOptions> options)
    {
        try
        {
            return options.Value.ValidatedCopy();
        }
        catch (ArgumentException error)
        {
            throw new TcpServerStartException($"{Name}:{error.Message}", error);
        }
    }

    /// <summary>What the configuration says, for a caller that can't wait for the host's services. Code may still change it.</summary>
    /// <exception cref="TcpServerStartException">A setting is unknown or out of range.</exception>
    public static TcpServerOptions Read(IConfiguration configuration)
    {
        var options = new TcpServerOptions();
        new TcpServerSection(configuration).Configure(options);
        return Checked(Options.Create(options));
    }

    public void Configure(TcpServerOptions options)
    {
        if (configuration?.GetSection(Name) is not { } section) return;

        RefuseUnknownKeys(section);
        try
        {
            // The binder also writes back the values that it didn't find.
            bool hasOwnBacklog = options.HasOwnBacklog || !string.IsNullOrEmpty(section[nameof(options.Backlog)]);
            section.Bind(options);
            options.HasOwnBacklog = hasOwnBacklog;
            foreach (IConfigurationSection port in section.GetSection(PortConfiguration.SectionName).GetChildren())
                options.Ports[port.Key] = PortConfiguration.Read(port);
        }
        catch (Exception error) when (error is InvalidOperationException or ArgumentException)
        {
            throw new TcpServerStartException(error.Message, error);
        }
    }

    // A misspelt limit would otherwise be left at its default.
    private static void RefuseUnknownKeys(IConfigurationSection section)
    {
        string[] names = [.. typeof(TcpServerOptions).GetProperties().Select(setting => setting.Name).Append(PortConfiguration.SectionName).Order()];
        foreach (IConfigurationSection child in section.GetChildren())
        {
            if (!names.Contains(child.Key, StringComparer.OrdinalIgnoreCase))
                throw new TcpServerStartException($"{child.Path} isn't a setting. {Name} has {string.Join(", ", names)}.");
        }
    }
}
