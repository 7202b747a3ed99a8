using System.Collections;

namespace TcpKv.Services.Options;

/// <summary>The options given as <c>TCPKV_Name</c> variables.</summary>
/// <remarks>
/// Others use the prefix too: for a Service named tcpkv, Kubernetes sets TCPKV_SERVICE_HOST, and even
/// TCPKV_PORT=tcp://10.0.0.1:7000. Such variables are passed over; only a near miss of an option's name is a mistake.
/// </remarks>
internal sealed class EnvironmentSettings
{
    public const string Prefix = "TCPKV_";

    public EnvironmentSettings(IDictionary variables)
    {
        foreach (string variable in variables.Keys.Cast<string>().Order(StringComparer.Ordinal))
        {
            // Compose files and shell scripts pass on a variable that isn't set as an empty one.
            if (variable.StartsWith(Prefix, StringComparison.OrdinalIgnoreCase) && variables[variable] is string { Length: > 0 } text)
                Add(variable, text);
        }
    }

    public List<Setting> Settings { get; } = [];

    public List<string> ForeignVariables { get; } = [];

    private void Add(string variable, string text)
    {
        string name = variable[Prefix.Length..];
        string origin = $"in the variable {variable}";
        if (text.StartsWith("tcp://", StringComparison.Ordinal) || OptionTable.NearestName(name) is null)
            ForeignVariables.Add(variable);
        else
            Settings.Add(new Setting(Setting.FindOption(name, origin), text, origin));
    }
}
